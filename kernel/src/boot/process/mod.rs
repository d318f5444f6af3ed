//! A kernel as the whole process: its runtime, its signals, its last message and its exit code.

#[cfg(unix)]
mod dispositions;
pub(crate) mod job;
mod output;
mod signals;
mod watchdog;

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;

use self::output::Output;
use self::watchdog::{Purpose, Watchdog};
use crate::boot::builder::Builder;

/// How the work of the process ended.
struct Ending {
    status: u8,
    error: Option<String>,
}

/// Boots the builder, and ends when its kernel has stopped.
type Work<'a> = Box<dyn FnOnce(Builder) -> Pin<Box<dyn Future<Output = Ending> + 'a>> + 'a>;

impl Builder {
    /// Builds a runtime, boots, and serves until told to stop.
    ///
    /// | Signal | Effect |
    /// |---|---|
    /// | SIGTERM, Ctrl-C | Shuts down in order, with status 0. A second one exits at once. |
    /// | SIGHUP | Reloads the config. |
    /// | SIGQUIT | Logs each subsystem's state and the task tree, and goes on. |
    ///
    /// When it returns, each signal has the action that it had before.
    ///
    /// A failure is printed to stderr and gives status 1, unless
    /// [`Handle::request_exit`](crate::Handle::request_exit) named another. Whatever is stuck, the
    /// process ends by the [`shutdown_timeout`](Self::shutdown_timeout), and prints what that was.
    ///
    /// ```no_run
    /// use kernel::prelude::*;
    ///
    /// fn main() -> ExitCode {
    ///     Kernel::builder().env_prefix("SHOP").main()
    /// }
    /// ```
    ///
    /// # Panics
    /// In async code, as under `#[tokio::main]`. Remove that attribute, or use [`run`](Self::run)
    /// or [`boot`](Self::boot).
    pub fn main(self) -> ExitCode {
        self.run_process(Purpose::Service, Box::new(|builder| Box::pin(serve(builder))))
    }

    fn run_process(mut self, purpose: Purpose, work: Work<'_>) -> ExitCode {
        self.settings.owns_process = true;
        if let Some(command_line) = self.main.command_line.take() {
            self = command_line(self);
        }
        if let Some(instead) = self.main.instead.take() {
            return instead(&self);
        }
        let output = Arc::new(Output::default());
        crate::boot::journal::fall_back_to(output::print);
        self.supervise(purpose, work, &output).unwrap_or_else(|error| {
            output.error(format!("{error:#}"));
            ExitCode::FAILURE
        })
    }

    fn supervise(
        mut self,
        purpose: Purpose,
        work: Work<'_>,
        output: &Arc<Output>,
    ) -> crate::Result<ExitCode> {
        let runtime = self.build_runtime().context("cannot build the tokio runtime")?;
        let handle = self.handle();
        let watchdog = Watchdog::start(
            &handle,
            runtime.handle(),
            output,
            purpose,
            self.settings.shutdown_timeout,
        )
        .context("cannot listen for signals")?;

        // On this thread and outside async code, since a `setup` or its guard may block.
        let entered = runtime.enter();
        let mut builder = self.load_ahead(output);
        // After each `setup`, which may have set a hook.
        #[cfg(feature = "http")]
        crate::unwind::expected::hide_from_hook();
        let guards = std::mem::take(&mut builder.guards);
        watchdog.set_shutdown_timeout(builder.settings.shutdown_timeout);
        let ending = runtime.block_on(work(builder));
        if let Some(error) = ending.error {
            output.error(error);
        }
        drop(guards);
        drop(entered);

        if handle.tasks().is_empty() {
            // Waits for blocking work that we do not own, such as `tokio::fs` writes.
            drop(runtime);
        } else {
            // It has been reported as stuck, and waiting would only hold up the exit.
            runtime.shutdown_background();
        }
        // A log that nobody reads is no failure of the shutdown.
        output.close(watchdog.lift_deadline());
        Ok(ExitCode::from(ending.status))
    }

    fn build_runtime(&mut self) -> std::io::Result<tokio::runtime::Runtime> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.enable_all();
        for configure in std::mem::take(&mut self.main.runtime) {
            configure(&mut runtime);
        }
        runtime.build()
    }

    /// Loads before the first event, so that the logger is there for it.
    fn load_ahead(self, output: &Arc<Output>) -> Self {
        if self.main.logger.is_some() {
            // Before each `setup`, so that a hook from there comes on top of it.
            output.clone().hook_panics();
        }
        let began = std::time::Instant::now();
        let snapshot = self.sources.read();
        let (mut builder, loaded) = self.load(&snapshot);
        builder.loaded = Some(loaded);
        let install = builder.main.logger.take();
        if let Some(console) = install.and_then(|install| install(&mut builder, &snapshot)) {
            output.redirect(console);
        }
        builder.main.load_time = began.elapsed();
        builder
    }
}

async fn serve(builder: Builder) -> Ending {
    let handle = builder.handle();
    let outcome = async { builder.boot().await?.wait().await }.await;
    let failure = outcome.err().filter(|error| !error.is_interrupted());
    let requested = handle.exit_code().filter(|&code| code != 0);
    Ending {
        status: requested.unwrap_or(failure.is_some().into()),
        error: failure.map(|failure| failure.to_string()),
    }
}
