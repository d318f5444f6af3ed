//! The wrappers that run a child as a member of the tree.
//!
//! Both end in the same order: the child's code is dropped, `done` learns how it ended, what the
//! child inherited is dropped, and only then is the lease given back.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use tracing::Span;

use crate::context::Bindings;
use crate::scope::tree::current;
use crate::scope::tree::node::{Lease, Node};
use crate::scope::tree::verdict::ScopeFailure;

/// How a task ended.
pub(crate) enum TaskEnd<T> {
    Returned(T),
    Panicked(Box<dyn Any + Send>),
    /// It was dropped before its end, or never ran.
    Cancelled,
}

/// What becomes of a task's end. The output is that of the tokio task.
pub(in crate::scope) trait Done<T>: Send + 'static {
    type Output: Send + 'static;

    fn done(self, end: TaskEnd<T>, parent: &Node) -> Option<Self::Output>;
}

impl<T, R: Send + 'static, D: FnOnce(TaskEnd<T>, &Node) -> Option<R> + Send + 'static> Done<T>
    for D
{
    type Output = R;

    #[inline]
    fn done(self, end: TaskEnd<T>, parent: &Node) -> Option<R> {
        self(end, parent)
    }
}

/// What a child runs inside. The lease is the last field, so it is dropped last.
pub(in crate::scope) struct Seat {
    pub(in crate::scope) bindings: Bindings,
    pub(in crate::scope) span: Span,
    pub(in crate::scope) lease: Lease,
}

impl Seat {
    #[inline]
    pub(in crate::scope) fn inherit(lease: Lease) -> Self {
        Self { bindings: Bindings::capture(), span: Span::current(), lease }
    }

    #[inline]
    pub(in crate::scope) fn run<R>(&mut self, run: impl FnOnce() -> R) -> std::thread::Result<R> {
        let _span = self.span.enter();
        let lease = &mut self.lease;
        self.bindings.enter_sync(|| current::enter(lease, || catch_unwind(AssertUnwindSafe(run))))
    }

    #[inline]
    fn parent(&self) -> &Node {
        self.lease.parent().expect("a task's lease is in its parent")
    }

    /// `discard` drops the child's code if that is still to do, and may panic as any part of it.
    #[inline]
    fn finish<T, D: Done<T>>(
        mut self,
        mut end: TaskEnd<T>,
        discard: Option<impl FnOnce()>,
        done: D,
    ) -> Option<D::Output> {
        let dropped = discard.map_or(Ok(()), |discard| self.run(discard));
        let _span = self.span.enter();
        let parent = self.parent();
        let report = || {
            match (dropped, &end) {
                (Ok(()), _) => {}
                (Err(panic), TaskEnd::Cancelled) => end = TaskEnd::Panicked(panic),
                (Err(panic), _) => ScopeFailure::Panic(panic).log(&parent.label),
            }
            done.done(end, parent)
        };
        self.bindings.enter_sync(|| catch_unwind(AssertUnwindSafe(report))).unwrap_or_else(
            |panic| {
                parent.fail(ScopeFailure::Panic(panic));
                None
            },
        )
    }
}

pin_project_lite::pin_project! {
    pub(in crate::scope) struct Task<F, D> where F: Future, D: Done<F::Output> {
        #[pin]
        future: Option<F>,
        rest: Option<(Seat, D)>,
        cancel: OnCancel,
    }

    impl<F, D> PinnedDrop for Task<F, D> where F: Future, D: Done<F::Output> {
        fn drop(this: Pin<&mut Self>) {
            // Something is left to do only if the runtime drops the task.
            this.finish(TaskEnd::Cancelled);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OnCancel {
    /// The future watches for the signal itself.
    Ignore,
    Drop,
    /// As `Drop`, and the parent has the waker, which for a tokio task never changes.
    DropWhenWoken,
}

impl<F: Future, D: Done<F::Output>> Task<F, D> {
    #[inline]
    pub(in crate::scope) fn new(seat: Seat, future: F, done: D) -> Self {
        Self { future: Some(future), rest: Some((seat, done)), cancel: OnCancel::Drop }
    }

    pub(in crate::scope) fn shielded(seat: Seat, future: F, done: D) -> Self {
        Self { future: Some(future), rest: Some((seat, done)), cancel: OnCancel::Ignore }
    }

    #[inline]
    fn finish(self: Pin<&mut Self>, end: TaskEnd<F::Output>) -> Option<D::Output> {
        let mut this = self.project();
        let (seat, done) = this.rest.take()?;
        seat.finish(end, this.future.is_some().then_some(|| this.future.set(None)), done)
    }
}

impl<F: Future, D: Done<F::Output>> Future for Task<F, D> {
    type Output = Option<D::Output>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        let (seat, _) = this.rest.as_mut().expect("tokio does not poll a finished task");
        let mut future = this.future;
        let mut returned = None;
        let end = if *this.cancel != OnCancel::Ignore && seat.parent().is_cancelled() {
            TaskEnd::Cancelled
        } else {
            let polled = seat.run(|| {
                if let Some(Poll::Ready(value)) = future.as_mut().as_pin_mut().map(|f| f.poll(cx)) {
                    returned = Some(value);
                    future.set(None);
                }
            });
            match (returned, polled) {
                (Some(value), Ok(())) => TaskEnd::Returned(value),
                // What the child returned may be an error, which must not vanish either.
                (Some(value), Err(panic)) => {
                    seat.parent().fail(ScopeFailure::Panic(panic));
                    TaskEnd::Returned(value)
                }
                (None, Err(panic)) => TaskEnd::Panicked(panic),
                (None, Ok(())) if *this.cancel != OnCancel::Drop => return Poll::Pending,
                (None, Ok(())) if seat.lease.park(cx.waker()) => {
                    *this.cancel = OnCancel::DropWhenWoken;
                    return Poll::Pending;
                }
                (None, Ok(())) => TaskEnd::Cancelled,
            }
        };
        Poll::Ready(self.finish(end))
    }
}

/// A closure for the blocking pool.
pub(in crate::scope) struct Blocking<F: FnOnce() -> T, T, D: Done<T>>(Option<(F, Seat, D)>);

impl<F: FnOnce() -> T, T, D: Done<T>> Blocking<F, T, D> {
    pub(in crate::scope) fn new(seat: Seat, work: F, done: D) -> Self {
        Self(Some((work, seat, done)))
    }

    pub(in crate::scope) fn run(mut self) -> Option<D::Output> {
        let (work, mut seat, done) = self.0.take()?;
        let end = seat.run(work).map_or_else(TaskEnd::Panicked, TaskEnd::Returned);
        seat.finish(end, None::<fn()>, done)
    }
}

impl<F: FnOnce() -> T, T, D: Done<T>> Drop for Blocking<F, T, D> {
    fn drop(&mut self) {
        if let Some((work, seat, done)) = self.0.take() {
            seat.finish(TaskEnd::Cancelled, Some(|| drop(work)), done);
        }
    }
}
