//! Calls into users' code at points where no caller can receive a panic.

use std::any::Any;
use std::fmt;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

/// Runs `run` and discards its panic, which the panic hook has already reported.
#[inline]
pub(in crate::scope) fn ignore_panic<R>(run: impl FnOnce() -> R) -> Option<R> {
    let discard = |payload| {
        // A payload's destructor may panic with another such payload, and so on without end.
        catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
    };
    catch_unwind(AssertUnwindSafe(run)).map_err(discard).ok()
}

/// The text of a panic.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(not a message)")
}

/// A waker that panics must not keep the others from being woken.
pub(super) fn wake(waker: Waker) {
    ignore_panic(|| waker.wake());
}

/// Formats with a closure whose panic does not reach the logger, which may be holding a lock.
pub(super) struct Formatted<F: Fn(&mut fmt::Formatter<'_>) -> fmt::Result>(pub(super) F);

impl<F: Fn(&mut fmt::Formatter<'_>) -> fmt::Result> fmt::Display for Formatted<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ignore_panic(|| self.0(f)).unwrap_or_else(|| f.write_str("(formatting it panicked)"))
    }
}
