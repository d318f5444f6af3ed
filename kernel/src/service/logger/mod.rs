//! `[log]`, and the subscriber that `main` installs for it.
//!
//! Rooms, lowest first: `filter`, `queue`, `format`.

mod filter;
mod format;
mod queue;

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{IsTerminal, stderr};
use std::panic::PanicHookInfo;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::Plan;
use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use self::format::{Format, SpanFields, WholeLines};
use self::queue::{Queue, Writer};
use super::section::section;
use crate::Builder;
use crate::boot::{BuiltIn, Companion, Console};
use crate::config::{Check, Objection, Reloadable, Snapshot, Sources};

pub(super) const SECTION: BuiltIn = BuiltIn { config: &NODE, check, adjust: |_, _, _| {}, apply };

section!(NODE: LogConfig = "log");

const DEFAULT_LEVEL: &str = "info";

/// The log on stderr.
// Both are text, so that `check` can suggest the nearest name.
#[derive(Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
struct LogConfig {
    /// A level, and any exceptions by target: `info,sqlx=warn`. `RUST_LOG` wins over it.
    level: Reloadable<String>,
    /// `text` or `json`.
    format: String,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { level: Reloadable::new(DEFAULT_LEVEL.to_owned()), format: "text".to_owned() }
    }
}

fn check(_: &Builder, _: &Plan) -> Check {
    Check::new(|config: &LogConfig| {
        let level = filter::from_config(&config.level.get()).err().map(|why| ("level", why));
        let format = Format::named(&config.format).err().map(|why| ("format", why));
        level.into_iter().chain(format).map(|(key, why)| Objection::new(&[key], why)).collect()
    })
}

fn apply(mut builder: Builder, _: &Plan, config: &dyn Any) -> Builder {
    let config = config.downcast_ref::<LogConfig>().expect("a section is applied by its owner");
    let config = config.clone();
    builder.main.logger = Some(Box::new(move |builder, _| install(builder, config)));
    builder
}

/// For a boot that is about to fail over its plan or its config, and should say so in the format
/// that the collector expects.
pub(super) fn install_without_config(
    builder: &mut Builder,
    snapshot: &Snapshot,
) -> Option<Box<dyn Console>> {
    let without_files = || Sources { files: Vec::new(), ..builder.sources.clone() }.read();
    let read = snapshot.peek(&[&NODE], &[]).or_else(|_| without_files().peek(&[&NODE], &[]));
    let config = read.ok().and_then(|values| values.first()?.downcast_ref().cloned());
    install(builder, config.unwrap_or_default())
}

fn install(builder: &mut Builder, config: LogConfig) -> Option<Box<dyn Console>> {
    let format = Format::named(&config.format).unwrap_or(Format::Text);
    let variable = std::env::var("RUST_LOG").unwrap_or_default();
    let (forced, ignored) = filter::from_variable(&variable);
    let is_forced = forced.is_some();
    let (filter, control) =
        reload::Layer::new(forced.unwrap_or_else(|| targets(&config.level.get())));

    let queue = Queue::new(move |lost| {
        format.line(Level::WARN, &format!("dropped {lost} log lines, as stderr was not read"))
    });
    let output = fmt::layer().with_writer(Writer(queue.clone())).log_internal_errors(false);
    let output = match format {
        Format::Text => output.with_ansi(wants_colour()).boxed(),
        Format::Json => output
            .with_ansi(false)
            .json()
            .fmt_fields(SpanFields)
            .map_event_format(WholeLines)
            .boxed(),
    };
    let subscriber = tracing_subscriber::registry().with(filter).with(output);
    tracing::subscriber::set_global_default(subscriber).ok()?;
    queue.start();
    // It fails if the program has a logger of its own for the `log` crate, which then stays.
    let most_verbose = tracing_log::AsLog::as_log(&tracing::level_filters::LevelFilter::current());
    let _ = tracing_log::LogTracer::init_with_filter(most_verbose);

    let logger = Logger { queue, format };
    for problem in ignored {
        logger.write(Level::WARN, &format!("RUST_LOG: {problem}"));
    }
    builder.companions.push(follow_level(config.level, (!is_forced).then_some(control)));
    Some(Box::new(logger))
}

fn wants_colour() -> bool {
    stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn targets(level: &str) -> Targets {
    filter::from_config(level).unwrap_or_else(|_| Targets::new().with_default(Level::INFO))
}

/// Without `control`, `RUST_LOG` has the say.
fn follow_level(
    level: Reloadable<String>,
    control: Option<reload::Handle<Targets, Registry>>,
) -> Companion {
    let mut changes = level.changes();
    let follow = async move {
        loop {
            let level = changes.next().await;
            match &control {
                // It fails only once the subscriber is gone, and a global one never is.
                Some(control) => {
                    let _ = control.reload(targets(&level));
                    tracing::debug!(target: "kernel", "log level applied");
                }
                None => tracing::warn!(target: "kernel", "`log.level` changed, but RUST_LOG wins"),
            }
        }
    };
    Companion { name: "log level", set_up: Box::new(|_| Ok(Box::pin(follow))) }
}

struct Logger {
    queue: Arc<Queue>,
    format: Format,
}

impl Console for Logger {
    fn write(&self, level: Level, message: &str) {
        let line = self.format.line(level, message);
        match level {
            Level::ERROR => self.queue.push_verdict(line.as_bytes()),
            _ => self.queue.push(line.as_bytes(), level),
        }
    }

    /// The usual hook would put lines of plain text among the JSON.
    fn log_panic(&self, panic: &PanicHookInfo<'_>) -> bool {
        if self.format != Format::Json {
            return false;
        }
        let thread = std::thread::current();
        let mut message = format!("thread '{}' {panic}", thread.name().unwrap_or("<unnamed>"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            message = format!("{message}\n{backtrace}");
        }
        self.queue.push(self.format.line(Level::ERROR, &message).as_bytes(), Level::ERROR);
        true
    }

    fn close(&self, limit: Duration) {
        self.queue.close(limit);
    }
}
