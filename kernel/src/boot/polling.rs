//! Wrappers that watch the polls of a user's future.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

pin_project_lite::pin_project! {
    /// Tells `observe` how long each poll held the thread.
    pub(super) struct Timed<F, O> {
        #[pin]
        future: F,
        observe: O,
    }
}

pub(super) fn timed<F: Future, O: FnMut(Duration)>(future: F, observe: O) -> Timed<F, O> {
    Timed { future, observe }
}

impl<F: Future, O: FnMut(Duration)> Future for Timed<F, O> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        // The real clock: a blocked thread does not move tokio's when that is paused.
        let began = Instant::now();
        let poll = this.future.poll(cx);
        (this.observe)(began.elapsed());
        poll
    }
}

/// Turns a panic in `future` into an `Err`. The future is not polled again after one.
pub(super) async fn catch_panic<F: Future>(future: F) -> std::thread::Result<F::Output> {
    let mut future = pin!(future);
    std::future::poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
        Ok(poll) => poll.map(Ok),
        Err(payload) => Poll::Ready(Err(payload)),
    })
    .await
}
