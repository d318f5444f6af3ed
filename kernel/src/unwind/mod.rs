//! Guards against users' code that panics or blocks.

pub(crate) mod pool;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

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
        pool::discard(payload);
    }
}
