//! The thread that hears signals and enforces the last deadline.
//!
//! It has a runtime of its own, because one task that never yields can freeze the timers and the
//! signal driver of the main one.

use std::fmt::Write as _;
use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::output::Output;
use super::signals::{Signal, Signals, exit_status};
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::after;
use crate::error::human;
use crate::event::ShutdownReason;
use crate::unwind::elsewhere;

/// `timeout(1)` signals both the process and its group, so one signal can arrive twice.
const ECHO: Duration = Duration::from_millis(100);
const NUDGE_EVERY: Duration = Duration::from_millis(500);
/// How long the log has for the last message when no time is left.
const LAST_MESSAGE: Duration = Duration::from_millis(300);
/// How long an exit is put off for that message, which has to be worded and queued first.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Whether a signal is the usual end of the process, or cuts its work short.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Service,
    Job,
}

/// Watches until it is dropped.
pub(super) struct Watchdog {
    watched: Arc<Watched>,
    dismiss: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

struct Watched {
    kernel: Handle,
    workers: runtime::Handle,
    output: Arc<Output>,
    purpose: Purpose,
    shutdown_timeout: watch::Sender<Duration>,
    shutdown_began: OnceLock<Instant>,
}

impl Watchdog {
    /// The signal handlers are installed when this returns.
    pub(super) fn start(
        kernel: &Handle,
        workers: &runtime::Handle,
        output: &Arc<Output>,
        purpose: Purpose,
        shutdown_timeout: Duration,
    ) -> io::Result<Self> {
        let own = runtime::Builder::new_current_thread().enable_all().build()?;
        let signals = {
            let _entered = own.enter();
            Signals::listen()?
        };
        let watched = Arc::new(Watched {
            kernel: kernel.clone(),
            workers: workers.clone(),
            output: output.clone(),
            purpose,
            shutdown_timeout: watch::Sender::new(shutdown_timeout),
            shutdown_began: OnceLock::new(),
        });
        let (dismiss, dismissed) = oneshot::channel();
        let shared = watched.clone();
        let thread = thread::Builder::new().name("kernel-watchdog".into()).spawn(move || {
            own.block_on(async {
                tokio::select! {
                    _ = dismissed => {}
                    () = shared.answer(signals) => {}
                    () = shared.enforce() => {}
                    () = shared.nudge() => {}
                }
            });
        })?;
        Ok(Self { watched, dismiss: Some(dismiss), thread: Some(thread) })
    }

    /// The config, which is read under the watchdog, may set another.
    pub(super) fn set_shutdown_timeout(&self, limit: Duration) {
        self.watched.shutdown_timeout.send_replace(limit);
    }

    /// Stops enforcing the deadline, and gives the time that is left for the log.
    pub(super) fn lift_deadline(&self) -> Duration {
        let limit = self.watched.shutdown_timeout.send_replace(Duration::MAX);
        let spent = self.watched.shutdown_began.get().map(Instant::elapsed);
        limit.saturating_sub(spent.unwrap_or_default()).max(LAST_MESSAGE)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        drop(self.dismiss.take());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Watched {
    async fn answer(&self, mut signals: Signals) {
        let mut first_stop = None;
        let mut dumping: Option<JoinHandle<()>> = None;
        loop {
            match signals.next().await {
                Signal::Reload => {
                    // Elsewhere, since a file can block. The outcome is an event.
                    let kernel = self.kernel.clone();
                    self.workers.spawn_blocking(move || kernel.reload());
                }
                // One at a time, so that threads do not pile up behind a logger that blocks.
                Signal::Dump if dumping.as_ref().is_some_and(|dump| !dump.is_finished()) => {}
                Signal::Dump => {
                    let (kernel, output) = (self.kernel.clone(), self.output.clone());
                    let thread = thread::Builder::new().name("kernel-dump".into());
                    dumping = thread.spawn(move || output.answer(&dump(&kernel))).ok();
                }
                Signal::Stop(name) => {
                    if first_stop.get_or_insert_with(Instant::now).elapsed() > ECHO {
                        let message = format!("{name} during the shutdown: exiting at once");
                        self.give_up(message, exit_status(name));
                    }
                    self.kernel.shut_down(ShutdownReason::Signal(name));
                }
            }
        }
    }

    async fn enforce(&self) {
        let reason = self.kernel.shutdown_requested().await;
        let began = *self.shutdown_began.get_or_init(Instant::now);
        let mut limits = self.shutdown_timeout.subscribe();
        let limit = loop {
            let limit = *limits.borrow_and_update();
            tokio::select! {
                biased;
                _ = limits.changed() => {}
                () = sleep_until(after(began, limit)) => break limit,
            }
        };
        let status = match (self.purpose, reason) {
            (Purpose::Job, ShutdownReason::Signal(name)) => exit_status(name),
            _ => self.kernel.exit_code().filter(|&code| code != 0).unwrap_or(1),
        };
        self.give_up(format!("the shutdown did not end within {}", human(limit)), status);
    }

    /// When the worker that drove the timers gets stuck, the idle ones sleep on. Waking one makes
    /// it take the timers over, so that deadlines still fire.
    async fn nudge(&self) {
        loop {
            sleep(NUDGE_EVERY).await;
            // Awaited, so that they do not pile up behind a runtime that is wholly stuck.
            let _ = self.workers.spawn(async {}).await;
        }
    }

    fn give_up(&self, mut message: String, status: u8) -> ! {
        let (kernel, output) = (self.kernel.clone(), self.output.clone());
        elsewhere(LAST_WORDS, move || {
            let finished = kernel.shared.outcome.initialized();
            if let Some(failure) = kernel.failure().filter(|_| !finished) {
                let _ = write!(message, "\n{failure}");
            }
            let tasks = kernel.tasks();
            if !tasks.is_empty() {
                let _ = write!(message, "\nstill running:\n{}", tasks.to_string().trim_end());
            } else if finished {
                message.push_str(
                    "\nevery subsystem has stopped, but the guard of a `setup` has not, or work \
                     from `tokio::spawn` or `tokio::task::spawn_blocking`; spawn it through `cx` \
                     to see where it began",
                );
            }
            output.error(message);
            output.close(LAST_MESSAGE);
        });
        std::process::exit(status.into())
    }
}

/// Needs nothing of the application's runtime.
fn dump(kernel: &Handle) -> String {
    let tasks = kernel.tasks().to_string();
    format!("SIGQUIT: the kernel is {}\ntasks:\n{}", kernel.health(), tasks.trim_end())
}
