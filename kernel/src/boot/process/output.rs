//! Where the process writes its own messages. Stderr may be a full pipe, or be locked by code that
//! is stuck, so no wait for it is unbounded.

use std::io::{self, Write as _};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::Level;

use crate::boot::builder::main_options::Console;
use crate::unwind::elsewhere;

/// How long stderr has to take an error message.
const PATIENCE: Duration = Duration::from_secs(1);

/// Plain stderr, until a logger of ours is installed.
#[derive(Default)]
pub(super) struct Output(OnceLock<Box<dyn Console>>);

impl Output {
    pub(super) fn redirect(&self, console: Box<dyn Console>) {
        self.0.get_or_init(|| console);
    }

    /// Offers each panic to the logger, once there is one, in place of the current hook.
    pub(super) fn hook_panics(self: Arc<Self>) {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !self.0.get().is_some_and(|console| console.log_panic(panic)) {
                earlier(panic);
            }
        }));
    }

    pub(super) fn error(&self, message: String) {
        match self.0.get() {
            Some(console) => console.write(Level::ERROR, &message),
            // Unlike `eprintln!`, it does not panic when stderr is closed.
            None => drop(elsewhere(PATIENCE, move || writeln!(io::stderr(), "error: {message}"))),
        }
    }

    /// Writes what an operator asked for, whatever the log's level. It may block.
    pub(super) fn answer(&self, message: &str) {
        match self.0.get() {
            Some(console) => console.write(Level::WARN, message),
            None if tracing::enabled!(target: "kernel", Level::WARN) => {
                tracing::warn!(target: "kernel", "{message}");
            }
            None => drop(writeln!(io::stderr(), "{message}")),
        }
    }

    /// Waits at most `limit` for the log to be written.
    pub(super) fn close(&self, limit: Duration) {
        if let Some(console) = self.0.get() {
            console.close(limit);
        }
    }
}

/// Writes a warning or an error of the kernel that no logger would take.
pub(super) fn print(level: Level, message: &str) {
    let label = if level == Level::ERROR { "error" } else { "warning" };
    let _ = writeln!(io::stderr(), "{label}: {message}");
}
