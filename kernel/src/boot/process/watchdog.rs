//! The thread that hears signals and enforces the last deadline.
//!
//! It has a runtime of its own, because one task that never yields can freeze the timers and the
//! signal driver of the main one.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::signals::{Signal, Signals};
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::after;
use crate::error::human;
use crate::event::ShutdownReason;

/// `timeout(1)` signals both the process and its group, so one signal can arrive twice.
const ECHO: Duration = Duration::from_millis(100);
const NUDGE_EVERY: Duration = Duration::from_millis(500);
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(200);

/// Watches until it is dropped.
pub(crate) struct Watchdog {
    dismiss: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Watchdog {
    /// The signal handlers are installed when this returns.
    pub(crate) fn start(
        kernel: &Handle,
        workers: &runtime::Handle,
        shutdown_timeout: Duration,
    ) -> io::Result<Self> {
        let own = runtime::Builder::new_current_thread().enable_all().build()?;
        let signals = {
            let _entered = own.enter();
            Signals::listen()?
        };
        let (dismiss, dismissed) = oneshot::channel();
        let (kernel, workers) = (kernel.clone(), workers.clone());
        let thread = thread::Builder::new().name("kernel-watchdog".into()).spawn(move || {
            own.block_on(async {
                tokio::select! {
                    _ = dismissed => {}
                    () = answer(signals, &kernel, &workers) => {}
                    () = enforce(shutdown_timeout, &kernel) => {}
                    () = nudge(&workers) => {}
                }
            });
        })?;
        Ok(Self { dismiss: Some(dismiss), thread: Some(thread) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        drop(self.dismiss.take());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn answer(mut signals: Signals, kernel: &Handle, workers: &runtime::Handle) {
    let mut first = None;
    loop {
        match signals.next().await {
            Signal::Reload => {
                // Elsewhere, since a file or a log can block. The outcome is an event.
                let kernel = kernel.clone();
                workers.spawn_blocking(move || kernel.reload());
            }
            Signal::Stop { name, status } => {
                if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                    give_up(kernel, format!("{name} during the shutdown: exiting at once"), status);
                }
                kernel.shut_down(ShutdownReason::Signal(name));
            }
        }
    }
}

async fn enforce(limit: Duration, kernel: &Handle) {
    kernel.shutdown_requested().await;
    sleep_until(after(Instant::now(), limit)).await;
    let status = kernel.exit_code().filter(|&code| code != 0).unwrap_or(1);
    give_up(kernel, format!("the shutdown did not end within {}", human(limit)), status);
}

/// When the worker that drove the timers gets stuck, the idle ones sleep on. Waking one makes it
/// take the timers over, so that deadlines still fire.
async fn nudge(workers: &runtime::Handle) {
    loop {
        sleep(NUDGE_EVERY).await;
        // Awaited, so that they do not pile up behind a runtime that is wholly stuck.
        let _ = workers.spawn(async {}).await;
    }
}

fn give_up(kernel: &Handle, mut message: String, status: u8) -> ! {
    let kernel = kernel.clone();
    let (written, wait) = mpsc::channel::<()>();
    // On another thread, since stderr may be a full pipe or locked by the code that is stuck.
    let _ = thread::Builder::new().spawn(move || {
        let finished = kernel.shared.outcome.initialized();
        if let Some(failure) = kernel.failure().filter(|_| !finished) {
            let _ = write!(message, "\n{failure}");
        }
        let tasks = kernel.tasks();
        if !tasks.is_empty() {
            let _ = write!(message, "\nstill running:\n{}", tasks.to_string().trim_end());
        } else if finished {
            message.push_str(
                "\nevery subsystem has stopped, but work from `tokio::spawn` or \
                 `tokio::task::spawn_blocking` has not; spawn it through `cx` to see where it began",
            );
        }
        complain(&message);
        drop(written);
    });
    let _ = wait.recv_timeout(LAST_WORDS_PATIENCE);
    std::process::exit(status.into())
}

/// Unlike `eprintln!`, does not panic when stderr is closed.
pub(crate) fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "error: {message}");
}
