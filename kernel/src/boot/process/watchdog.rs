//! The thread that hears signals and enforces the last deadline.
//!
//! It has a runtime of its own, because one task that never yields can freeze the timers and the
//! signal driver of the main one.

use std::fmt::Write as _;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use tokio::runtime;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Level;

use super::signals::{Signal, Signals, die_by};
use super::{NO_THREAD, output};
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::after;
use crate::error::human;
use crate::event::ShutdownReason;
use crate::unwind::shielded;

/// `timeout(1)` signals both the process and its group, so one signal can arrive twice.
const DUPLICATE_WITHIN: Duration = Duration::from_millis(100);
const WAKE_EVERY: Duration = Duration::from_millis(500);
/// How long the log has for the last message when no time is left.
const LAST_MESSAGE: Duration = Duration::from_millis(300);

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
    reloads: mpsc::SyncSender<()>,
    purpose: Purpose,
    shutdown_timeout: watch::Sender<Duration>,
    shutdown_began: OnceLock<Instant>,
}

impl Watchdog {
    /// The signal handlers are installed when this returns.
    pub(super) fn start(
        kernel: &Handle,
        workers: &runtime::Handle,
        purpose: Purpose,
        shutdown_timeout: Duration,
    ) -> crate::Result<Self> {
        let own = runtime::Builder::new_current_thread().enable_all().build()?;
        let signals = {
            let _entered = own.enter();
            Signals::listen().context("cannot listen for signals")?
        };
        let watched = Arc::new(Watched {
            kernel: kernel.clone(),
            workers: workers.clone(),
            reloads: start_reloader(kernel.clone(), workers.clone())?,
            purpose,
            shutdown_timeout: watch::Sender::new(shutdown_timeout),
            shutdown_began: OnceLock::new(),
        });
        let (dismiss, dismissed) = oneshot::channel();
        let shared = watched.clone();
        let thread = thread::Builder::new()
            .name("kernel-watchdog".into())
            .spawn(move || {
                own.block_on(async {
                    tokio::select! {
                        _ = dismissed => {}
                        () = shared.handle_signals(signals) => {}
                        () = shared.enforce_deadline() => {}
                        () = shared.wake_workers() => {}
                    }
                });
            })
            .context(NO_THREAD)?;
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
    async fn handle_signals(&self, mut signals: Signals) {
        let mut first_stop = None;
        loop {
            match signals.next().await {
                // If one is waiting already, it will read the same files.
                Signal::Reload => drop(self.reloads.try_send(())),
                Signal::Dump => self.dump(),
                Signal::Stop(name) => {
                    if first_stop.get_or_insert_with(Instant::now).elapsed() > DUPLICATE_WITHIN {
                        self.exit(
                            format!("{name} during the shutdown: exiting at once"),
                            Some(name),
                        );
                    }
                    self.kernel.shut_down(ShutdownReason::Signal(name));
                }
            }
        }
    }

    async fn enforce_deadline(&self) {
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
        let signal = match (self.purpose, reason) {
            (Purpose::Job, ShutdownReason::Signal(name)) => Some(name),
            _ => None,
        };
        self.exit(format!("the shutdown did not end within {}", human(limit)), signal);
    }

    /// When the worker that drove the timers gets stuck, the idle ones sleep on. Waking one makes
    /// it take the timers over, so that deadlines still fire.
    async fn wake_workers(&self) {
        loop {
            sleep(WAKE_EVERY).await;
            // Awaited, so that they do not pile up behind a runtime that is wholly stuck.
            let _ = self.workers.spawn(async {}).await;
        }
    }

    /// Needs nothing of the application's runtime, and is written whatever the log's level.
    fn dump(&self) {
        let (health, tasks) = (self.kernel.health(), self.kernel.tasks().to_string());
        let dump = format!("SIGQUIT: the kernel is {health}\ntasks:\n{}", tasks.trim_end());
        if !output::has_service_logger() && tracing::enabled!(target: "kernel", Level::WARN) {
            self.kernel.log(Level::WARN, dump);
        } else {
            output::print(Level::WARN, &dump);
        }
    }

    /// Says what is stuck, and ends the process: by `signal`, or else with a status of failure.
    fn exit(&self, mut message: String, signal: Option<&str>) -> ! {
        let finished = self.kernel.shared.outcome.initialized();
        if let Some(failure) = self.kernel.failure().filter(|_| !finished) {
            let _ = write!(message, "\n{failure}");
        }
        let tasks = self.kernel.tasks();
        if !tasks.is_empty() {
            let _ = write!(message, "\nstill running:\n{}", tasks.to_string().trim_end());
        } else if finished {
            message.push_str(
                "\nevery subsystem has stopped, but the guard of a `setup` has not, or work from \
                 `tokio::spawn` or `tokio::task::spawn_blocking`; spawn it through `cx` to see \
                 where it began",
            );
        }
        output::print_final_error(&message);
        output::close(LAST_MESSAGE);
        let requested = self.kernel.exit_code().filter(|&code| code != 0);
        std::process::exit(signal.map(die_by).or(requested).unwrap_or(1).into())
    }
}

/// Reloads have a thread, because a file or a validator can block. It is started ahead of need, so
/// that SIGHUP works when no thread can be had.
fn start_reloader(kernel: Handle, workers: runtime::Handle) -> crate::Result<mpsc::SyncSender<()>> {
    let (request, requests) = mpsc::sync_channel(1);
    let reload = move || {
        let _runtime = workers.enter();
        for () in requests {
            // The outcome is an event.
            shielded(|| kernel.reload());
        }
    };
    thread::Builder::new().name("kernel-reload".into()).spawn(reload).context(NO_THREAD)?;
    Ok(request)
}
