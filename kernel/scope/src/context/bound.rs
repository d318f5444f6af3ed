//! The future that keeps bindings in force around another.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::bindings::Bindings;
use super::frame::Entry;

pin_project_lite::pin_project! {
    /// A future that is polled and dropped with contexts bound. Made by
    /// [`Context::bind`](super::Context::bind) and [`Bindings::enter`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Bound<F> {
        // `None` only during the drop, which has to happen inside the bindings.
        #[pin]
        future: Option<F>,
        state: State,
    }

    impl<F> PinnedDrop for Bound<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if std::mem::needs_drop::<F>() {
                this.state.bindings().enter_sync(|| this.future.set(None));
            }
        }
    }
}

struct State {
    bindings: Bindings,
    /// Waits for the first poll: in `a.bind(b.bind(future))`, `a` is not bound before then.
    pending: Option<Pending>,
}

enum Pending {
    /// Add this value to the outer bindings.
    Add(Entry),
    /// Put the kernel's view in `bindings` over the outer values.
    Layer,
}

impl State {
    #[inline]
    fn bindings(&mut self) -> &Bindings {
        match self.pending.take() {
            Some(Pending::Add(entry)) => self.bindings = Bindings::capture().with_entry(entry),
            Some(Pending::Layer) => self.bindings = self.bindings.over(&Bindings::capture()),
            None => {}
        }
        &self.bindings
    }
}

impl Bindings {
    /// Makes these the only bindings while `future` is polled and while it is dropped.
    pub fn enter<F: IntoFuture>(&self, future: F) -> Bound<F::IntoFuture> {
        Bound::replacing(self.clone(), future.into_future())
    }

    /// Like [`enter`](Self::enter) for a kernel's view, but keeps the values that `bind` has bound
    /// where `future` is first polled.
    #[doc(hidden)]
    pub fn enter_over_bound<F: Future>(&self, future: F) -> Bound<F> {
        Bound::layering(self.clone(), future)
    }
}

impl<F> Bound<F> {
    pub(super) fn adding(entry: Entry, future: F) -> Self {
        let state = State { bindings: Bindings::new(), pending: Some(Pending::Add(entry)) };
        Self { future: Some(future), state }
    }

    fn layering(bindings: Bindings, future: F) -> Self {
        Self { future: Some(future), state: State { bindings, pending: Some(Pending::Layer) } }
    }

    fn replacing(bindings: Bindings, future: F) -> Self {
        Self { future: Some(future), state: State { bindings, pending: None } }
    }
}

impl<F: Future> Future for Bound<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let future = this.future.as_pin_mut().expect("the future is present until the drop");
        this.state.bindings().enter_sync(|| future.poll(cx))
    }
}

impl<F> fmt::Debug for Bound<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bound").finish_non_exhaustive()
    }
}
