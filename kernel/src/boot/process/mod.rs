//! A kernel as the whole process: its runtime, its last words and its exit code.

mod signals;
mod watchdog;

use std::process::ExitCode;

use anyhow::Context;

use self::watchdog::{Watchdog, complain};
use crate::boot::builder::Builder;

impl Builder {
    /// Builds a runtime, boots, and serves until told to stop.
    ///
    /// SIGTERM or Ctrl-C shuts down in order, with status 0. A second signal exits at once. SIGHUP
    /// reloads the config. A failure is printed to stderr and gives status 1, unless
    /// [`Handle::request_exit`](crate::Handle::request_exit) named another.
    ///
    /// Whatever is stuck, the process ends by the [`shutdown_timeout`](Self::shutdown_timeout),
    /// and prints what that was.
    ///
    /// # Panics
    /// In async code, as under `#[tokio::main]`. Remove that attribute, or use [`run`](Self::run)
    /// or [`boot`](Self::boot).
    pub fn main(mut self) -> ExitCode {
        if let Some(instead) = self.main.instead.take() {
            return instead(&self);
        }
        self.serve().unwrap_or_else(|error| {
            complain(&format!("{error:#}"));
            ExitCode::FAILURE
        })
    }

    fn serve(mut self) -> crate::Result<ExitCode> {
        let options = std::mem::take(&mut self.main);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.enable_all();
        for configure in options.runtime {
            configure(&mut runtime);
        }
        let runtime = runtime.build().context("cannot build the tokio runtime")?;
        let handle = self.handle();
        let watchdog = Watchdog::start(&handle, runtime.handle(), self.settings.shutdown_timeout)
            .context("cannot listen for signals")?;

        let outcome = runtime.block_on(async { self.boot().await?.wait().await });
        let failure = outcome.err().filter(|error| !error.is_interrupted());
        if let Some(failure) = &failure {
            complain(&failure.to_string());
        }

        if handle.tasks().is_empty() {
            // Waits for blocking work that we do not own, such as `tokio::fs` writes.
            drop(runtime);
        } else {
            // It has been reported as stuck, and waiting would only hold up the exit.
            runtime.shutdown_background();
        }
        drop(watchdog);
        Ok(match (handle.exit_code(), failure) {
            (None | Some(0), Some(_)) => ExitCode::FAILURE,
            (code, _) => ExitCode::from(code.unwrap_or(0)),
        })
    }
}
