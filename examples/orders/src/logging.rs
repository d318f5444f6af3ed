//! Keeps the log's level equal to `log.level`, through every reload.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;

use kernel::prelude::*;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, reload};

use crate::config::{Config, Level};

/// A way to set the level. The subscriber belongs to the process, so `main` supplies this.
#[kernel::input]
#[derive(Clone)]
pub struct LogFilter(Arc<dyn Fn(LevelFilter) -> kernel::Result<()> + Send + Sync>);

impl LogFilter {
    /// Logs to stderr, at `info` until the config has been read.
    pub fn install() -> Self {
        let (filter, handle) = reload::Layer::new(LevelFilter::INFO);
        let colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        // Reporting a failed write on the same closed stderr would panic.
        let output = fmt::layer().with_writer(stderr).with_ansi(colour).log_internal_errors(false);
        tracing_subscriber::registry().with(filter).with(output).init();
        Self(Arc::new(move |level| Ok(handle.reload(level)?)))
    }

    /// Leaves the process's subscriber alone, for tests and embedding.
    pub fn detached() -> Self {
        Self(Arc::new(|_| Ok(())))
    }

    fn set(&self, level: Level) -> kernel::Result<()> {
        self.0(match level {
            Level::Off => LevelFilter::OFF,
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
            Level::Trace => LevelFilter::TRACE,
        })
    }
}

#[subsystem(phase = Foundation, depends_on = [Config, LogFilter])]
pub struct Logging;

impl Lifecycle for Logging {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<LogFilter>().set(*cx.of::<Config>().log.level.get())?;
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let filter = cx.of::<LogFilter>().clone();
        let level = cx.of::<Config>().log.level.clone();
        let mut changes = level.changes();
        cx.spawn("follow-level", async move {
            loop {
                filter.set(*level.get())?;
                tracing::debug!("log level applied");
                changes.next().await;
            }
        });
        Ok(())
    }
}
