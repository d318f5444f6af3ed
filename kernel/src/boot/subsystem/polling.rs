//! Times the polls of a user's future.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

pin_project_lite::pin_project! {
    /// Tells `observe` how long each poll held the thread.
    pub(crate) struct Timed<F, O> {
        #[pin]
        future: F,
        observe: O,
    }
}

pub(crate) fn timed<F: Future, O: FnMut(Duration)>(future: F, observe: O) -> Timed<F, O> {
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
