//! A kernel as the whole process: its runtime, its signals, its last message and its exit code.

#[cfg(unix)]
mod handlers;
pub(crate) mod job;
pub(crate) mod output;
mod queue;
mod signals;
mod watchdog;

use std::io::Write as _;
use std::pin::Pin;
use std::process::ExitCode;

use anyhow::Context;

use self::watchdog::{Purpose, Watchdog};
use crate::boot::builder::Builder;

const NO_THREAD: &str = "cannot start a thread";

/// How the work of the process ended.
struct Ending {
    status: u8,
    /// The signal that cut a job short. The process dies by it.
    signal: Option<&'static str>,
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
    /// The dump is on SIGQUIT because that is `Ctrl-\` and where the JVM and Go put theirs. SIGUSR1
    /// stays the program's, and SIGABRT still gives a core dump.
    ///
    /// When it returns, each signal has the action that it had before, unless the program has
    /// begun to listen for it meanwhile. On Linux, process 1 exits with 143 on SIGTERM and 130 on
    /// SIGINT before and after `main` too, since it has no default action for them.
    ///
    /// With no subscriber installed, the kernel's warnings and errors go to stderr. Those, panics
    /// and the lines of a service's logger are written by a thread, so a stderr that nobody reads
    /// holds nobody up:
    ///
    /// | Case | What happens |
    /// |---|---|
    /// | 8 MiB of lines are waiting | The oldest are dropped, and a line says how many. |
    /// | An error is logged, or on Unix `process::exit` is called | The caller waits up to 100 ms for the lines so far. |
    /// | `main` ends | It waits for the remaining lines, unless stderr takes nothing for 1 s. After half of the time left of `shutdown_timeout`, it skips to the final error and the last 4 KiB. |
    /// | A second signal or `shutdown_timeout` ends the process | It waits up to 400 ms for the line that says why, and skips older lines to get there. |
    /// | A panic hook was set before `main` | It is called, except while stderr is stalled. The panic is then queued instead. |
    ///
    /// A failure is printed to stderr and gives status 1, unless
    /// [`Handle::request_exit`](crate::Handle::request_exit) named another. Whatever is stuck, the
    /// process ends by the [`shutdown_timeout`](Self::shutdown_timeout), and prints what that was.
    /// Work from tokio's own `spawn` and `spawn_blocking` has no name to print.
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
        self.supervise(purpose, work).unwrap_or_else(|error| {
            output::print_final_error(&format!("{error:#}"));
            output::close(std::time::Duration::MAX);
            ExitCode::FAILURE
        })
    }

    fn supervise(mut self, purpose: Purpose, work: Work<'_>) -> crate::Result<ExitCode> {
        // First, because tokio goes on in silence when it gets only some of its workers. Our own
        // threads then fail to start, and that is an error.
        let runtime = self.build_runtime().context("cannot build the tokio runtime")?;
        output::STDERR.open().context(NO_THREAD)?;
        #[cfg(unix)]
        output::flush_at_exit();
        let (handle, limit) = (self.handle(), self.settings.shutdown_timeout);
        let watchdog = Watchdog::start(&handle, runtime.handle(), purpose, limit)?;
        kernel_scope::internal::fall_back_to(output::print);
        // Before each `setup`, so that a hook from there comes on top of it.
        output::hook_panics();

        // On this thread and outside async code, since a `setup` or its guard may block.
        let entered = runtime.enter();
        let mut builder = self.load_ahead();
        // After each `setup`, which may have set a hook.
        #[cfg(feature = "http")]
        crate::unwind::expected::hide_from_hook();
        let guards = std::mem::take(&mut builder.guards);
        watchdog.set_shutdown_timeout(builder.settings.shutdown_timeout);
        let ending = runtime.block_on(work(builder));
        if let Some(error) = &ending.error {
            output::print_final_error(error);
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
        if ending.signal.is_some() {
            // A death by signal skips the flush that an exit makes.
            let _ = std::io::stdout().flush();
        }
        // A log that nobody reads is no failure of the shutdown.
        output::close(watchdog.lift_deadline());
        Ok(ExitCode::from(ending.signal.map_or(ending.status, signals::die_by)))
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
    fn load_ahead(self) -> Self {
        #[cfg(feature = "service")]
        self.main.layers.get_or_init(Default::default);
        let began = std::time::Instant::now();
        let snapshot = self.sources.read();
        let (mut builder, loaded) = self.load(&snapshot);
        builder.loaded = Some(loaded);
        if let Some(install) = builder.main.logger.take() {
            install(&mut builder, &snapshot);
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
        signal: None,
        error: failure.map(|failure| failure.to_string()),
    }
}
