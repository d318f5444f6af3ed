//! Guards against users' code that panics or blocks.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;

pub(crate) use kernel_scope::internal::panic_message;

/// Turns a panic in `future` into an `Err`. The future is not polled again after one.
pub(crate) async fn catch_panic<F: Future>(future: F) -> std::thread::Result<F::Output> {
    let mut future = pin!(future);
    std::future::poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
        Ok(poll) => poll.map(Ok),
        Err(payload) => Poll::Ready(Err(payload)),
    })
    .await
}

/// Panics by which a library reports an ordinary error, as axum does for routes that clash.
#[cfg(feature = "http")]
pub(crate) mod expected {
    use std::cell::Cell;
    use std::panic::{self, AssertUnwindSafe};

    thread_local! {
        static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
    }

    /// Gives the message of a panic in `work` as an error.
    pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
        IS_EXPECTED.set(true);
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        IS_EXPECTED.set(false);
        result.map_err(|payload| super::panic_message(&*payload).to_owned())
    }

    /// Keeps such panics from the current panic hook. Only for code that owns the process.
    pub(crate) fn hide_from_hook() {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            // Where a panic aborts, the hook's message is the only one.
            if !IS_EXPECTED.get() || cfg!(panic = "abort") {
                hook(panic);
            }
        }));
    }
}

/// Runs `work`, and lets no panic out: neither its own nor that of the payload's destructor.
pub(crate) fn shielded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(drop_payload).ok()
}

/// A payload that is not a message may have any destructor.
pub(crate) fn drop_payload(payload: Box<dyn Any + Send>) {
    if !payload.is::<String>() && !payload.is::<&str>() {
        drop_elsewhere(payload);
    }
}

/// Runs `work` on a thread of its own, and waits no longer than `patience` for it. `None` if it
/// panicked or is still running. With no thread to be had, it runs on this one.
pub(crate) fn elsewhere_or_here<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    try_elsewhere(patience, work).unwrap_or_else(forgetting_panic)
}

fn try_elsewhere<T, W>(patience: Duration, work: W) -> Result<Option<T>, W>
where
    T: Send + 'static,
    W: FnOnce() -> T + Send + 'static,
{
    let ((give, given), (sender, result)) = (mpsc::channel::<W>(), mpsc::channel());
    let runtime = tokio::runtime::Handle::try_current();
    let thread = std::thread::Builder::new().name("kernel-guard".into()).spawn(move || {
        let _for_code_that_spawns = runtime.as_ref().map(tokio::runtime::Handle::enter);
        if let Some(value) = given.recv().ok().and_then(forgetting_panic) {
            let _ = sender.send(value);
        }
    });
    if thread.is_err() {
        return Err(work);
    }
    give.send(work).map_err(|unsent| unsent.0)?;
    Ok(result.recv_timeout(patience).ok())
}

/// Dropping the payload could panic again, and then abort.
fn forgetting_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(std::mem::forget).ok()
}

pub(crate) fn drop_elsewhere(value: impl Send + 'static) {
    elsewhere_or_here(Duration::ZERO, move || drop(value));
}
