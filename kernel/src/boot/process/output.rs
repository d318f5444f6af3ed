//! What the process writes to stderr. That may be a full pipe, or be locked by code that is stuck,
//! so all of it goes through one queue and no wait for it is unbounded.

use std::backtrace::Backtrace;
use std::panic::{self, PanicHookInfo};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use tracing::Level;

use super::queue::Queue;

/// It lasts as long as the process, like the subscriber that feeds it.
pub(crate) static STDERR: Queue = Queue::new(|dropped| {
    format(Level::WARN, &format!("dropped {dropped} log lines, as stderr was not read"))
});

static LOGGER: OnceLock<LoggerFormat> = OnceLock::new();

/// How the service's logger writes a line, so that the process's own messages can match.
#[cfg_attr(not(feature = "service"), allow(dead_code, reason = "only a service has a logger"))]
pub(crate) struct LoggerFormat {
    pub(crate) line: fn(Level, &str) -> String,
    pub(crate) is_json: bool,
}

#[cfg(feature = "service")]
impl LoggerFormat {
    pub(crate) fn adopt(self) {
        LOGGER.get_or_init(|| self);
    }
}

pub(super) fn has_service_logger() -> bool {
    LOGGER.get().is_some()
}

fn format(level: Level, message: &str) -> String {
    match LOGGER.get() {
        Some(logger) => (logger.line)(level, message),
        None if level == Level::ERROR => format!("error: {message}\n"),
        None => format!("warning: {message}\n"),
    }
}

/// Writes a warning or an error, whatever the log's level.
pub(crate) fn print(level: Level, message: &str) {
    STDERR.push(format(level, message).as_bytes(), level);
}

/// Writes why the process ends.
pub(super) fn print_final_error(message: &str) {
    STDERR.push_final_error(format(Level::ERROR, message).as_bytes());
}

/// Waits at most `limit` for what has been queued. The process may end at any moment afterwards.
pub(super) fn close(limit: Duration) {
    STDERR.close(limit);
}

/// Gives the lines that are waiting a moment when the program calls `process::exit`.
#[cfg(unix)]
pub(super) fn flush_at_exit() {
    extern "C" fn flush() {
        STDERR.flush_briefly();
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: `flush` uses only a static, which is never dropped, and does not unwind.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(flush) });
}

/// Sends panics through the queue, because the default hook blocks on a full stderr.
///
/// A hook of the program's own stays. It is skipped only while stderr is stalled, since most
/// hooks end by calling the default one.
pub(super) fn hook_panics() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        // Taking a hook leaves the default, so the second call gives that to compare with.
        let (found, default) = (panic::take_hook(), panic::take_hook());
        let own = (!std::ptr::eq(&raw const *found, &raw const *default)).then_some(found);
        panic::set_hook(Box::new(move |panic| {
            let own = own.as_ref().filter(|_| STDERR.flush_briefly());
            if own.is_none() || LOGGER.get().is_some_and(|logger| logger.is_json) {
                print(Level::ERROR, &describe(panic));
            }
            own.into_iter().for_each(|hook| hook(panic));
        }));
    });
}

fn describe(panic: &PanicHookInfo<'_>) -> String {
    let thread = std::thread::current();
    let message = format!("thread '{}' {panic}", thread.name().unwrap_or("<unnamed>"));
    match std::env::var_os("RUST_BACKTRACE") {
        Some(style) if style != "0" => format!("{message}\n{}", Backtrace::force_capture()),
        _ => message,
    }
}
