//! The wrappers that run a child as a member of the tree.
//!
//! Both end in the same order: the child's code is dropped, `done` learns how it ended, what the
//! child inherited is dropped, and only then does the child leave the tree.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tracing::Span;
use tracing::span::Entered;

use crate::context::Bindings;
use crate::scope::tree::current;
use crate::scope::tree::node::{Membership, Node};
use crate::scope::tree::panic::ignore_panic;
use crate::scope::tree::status::{CancelledUnwind, ScopeFailure};

/// Tokio allocates tasks in steps of 128 bytes, and the first step has room for little more than a
/// pointer. A future up to this size takes less memory in a box than it would in a second step.
const BOXED_UP_TO: usize = 96;

/// The box saves about 80 bytes and makes a fork a tenth slower, so the first children go without.
const BOXED_FROM: u32 = 128;

/// How a task ended.
#[derive(Debug)]
pub enum TaskEnd<T> {
    Returned(T),
    Panicked(Box<dyn Any + Send>),
    /// It was dropped before its end, or never ran.
    Cancelled,
}

impl<T> TaskEnd<T> {
    #[cold]
    pub(super) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        if payload.is::<CancelledUnwind>() { Self::Cancelled } else { Self::Panicked(payload) }
    }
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

/// What a child runs inside. The membership is the last field, so it is dropped last.
pub(in crate::scope) struct TaskEnv {
    bindings: Bindings,
    /// Boxed, because a span is larger than the other fields together.
    span: Option<Box<Span>>,
    membership: Membership,
}

impl TaskEnv {
    #[inline]
    pub(super) fn new(bindings: Bindings, span: Span, membership: Membership) -> Self {
        Self { bindings, span: (!span.is_none()).then(|| Box::new(span)), membership }
    }

    /// Admits last, so that the membership is not copied around on the stack.
    #[inline]
    pub(in crate::scope) fn inherit(admit: impl FnOnce() -> Option<Membership>) -> Option<Self> {
        let (bindings, span) = (Bindings::capture(), Span::current());
        let span = (!span.is_none()).then(|| Box::new(span));
        Some(Self { bindings, span, membership: admit()? })
    }

    #[inline]
    pub(super) fn run<R>(&mut self, run: impl FnOnce() -> R) -> std::thread::Result<R> {
        let _span = self.span.as_deref().map(InSpan::enter);
        let membership = &mut self.membership;
        self.bindings
            .enter_sync(|| current::enter(membership, || catch_unwind(AssertUnwindSafe(run))))
    }

    #[inline]
    fn parent(&self) -> &Node {
        self.membership.parent().expect("a task's membership is in its parent")
    }

    /// `discard` drops the child's code if that is still to do, and may panic as any part of it.
    #[inline]
    fn finish<T, D: Done<T>>(
        mut self,
        mut end: TaskEnd<T>,
        discard: Option<impl FnOnce()>,
        done: D,
    ) -> Option<D::Output> {
        let mut second_panic = discard.and_then(|discard| self.run(discard).err());
        if let Some(panic) = second_panic.take_if(|_| matches!(end, TaskEnd::Cancelled)) {
            end = TaskEnd::from_panic(panic);
        }
        let (span, parent) = (self.span.as_deref().map(InSpan::enter), self.parent());
        let output = self.bindings.enter_sync(|| {
            let output = fail_on_panic(parent, || done.done(end, parent));
            if let Some(panic) = second_panic {
                ScopeFailure::from_panic(panic).log(&parent.label);
            }
            output
        });
        drop(span);
        self.release();
        output.flatten()
    }

    /// The child may be the last to hold a context, whose destructor then runs here.
    #[inline]
    fn release(mut self) {
        let inherited = (std::mem::take(&mut self.bindings), self.span.take());
        fail_on_panic(self.parent(), || drop(inherited));
    }
}

#[inline]
fn fail_on_panic<R>(parent: &Node, run: impl FnOnce() -> R) -> Option<R> {
    let result = catch_unwind(AssertUnwindSafe(run));
    result.map_err(|panic| parent.fail(ScopeFailure::from_panic(panic))).ok()
}

/// An entered span. A subscriber that panics must not keep a child from reporting its end.
struct InSpan<'a>(Option<Entered<'a>>);

impl<'a> InSpan<'a> {
    fn enter(span: &'a Span) -> Self {
        Self(ignore_panic(|| span.enter()))
    }
}

impl Drop for InSpan<'_> {
    fn drop(&mut self) {
        ignore_panic(|| drop(self.0.take()));
    }
}

/// Runs `future` on `runtime` until it ends or its parent is cancelled.
#[inline]
pub(in crate::scope) fn spawn<F: Future + Send + 'static, D: Done<F::Output>>(
    runtime: &Handle,
    env: TaskEnv,
    future: F,
    done: D,
) -> JoinHandle<Option<D::Output>> {
    let one_of_many = env.membership.key() >= BOXED_FROM;
    let task = Task { future: Some(future), rest: Some((env, done)) };
    if const { size_of::<Task<F, D>>() <= BOXED_UP_TO && size_of::<D::Output>() <= 16 }
        && one_of_many
    {
        // Without its type, so that tokio's task is not compiled twice for each future.
        runtime.spawn(Box::pin(task) as Pin<Box<dyn Future<Output = _> + Send>>)
    } else {
        runtime.spawn(task)
    }
}

pin_project_lite::pin_project! {
    struct Task<F, D> where F: Future, D: Done<F::Output> {
        #[pin]
        future: Option<F>,
        rest: Option<(TaskEnv, D)>,
    }

    impl<F, D> PinnedDrop for Task<F, D> where F: Future, D: Done<F::Output> {
        fn drop(this: Pin<&mut Self>) {
            // Something is left to do only if the runtime drops the task.
            if this.rest.is_some() {
                this.finish(TaskEnd::Cancelled);
            }
        }
    }
}

impl<F: Future, D: Done<F::Output>> Task<F, D> {
    #[inline]
    fn finish(self: Pin<&mut Self>, end: TaskEnd<F::Output>) -> Option<D::Output> {
        let mut this = self.project();
        let (env, done) = this.rest.take()?;
        env.finish(end, this.future.is_some().then_some(|| this.future.set(None)), done)
    }
}

impl<F: Future, D: Done<F::Output>> Future for Task<F, D> {
    type Output = Option<D::Output>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        let (env, _) = this.rest.as_mut().expect("tokio does not poll a finished task");
        let mut future = this.future;
        let mut returned = None;
        let end = if env.membership.is_cancelled() {
            TaskEnd::Cancelled
        } else {
            let polled = env.run(|| {
                if let Some(Poll::Ready(value)) = future.as_mut().as_pin_mut().map(|f| f.poll(cx)) {
                    returned = Some(value);
                    future.set(None);
                }
            });
            match (returned, polled) {
                (Some(value), Ok(())) => TaskEnd::Returned(value),
                // What the child returned may be an error, which must not vanish either.
                (Some(value), Err(panic)) => {
                    env.parent().fail(ScopeFailure::from_panic(panic));
                    TaskEnd::Returned(value)
                }
                (None, Err(panic)) => TaskEnd::from_panic(panic),
                (None, Ok(())) if env.membership.park(cx.waker()) => return Poll::Pending,
                (None, Ok(())) => TaskEnd::Cancelled,
            }
        };
        Poll::Ready(self.finish(end))
    }
}

/// A closure for the blocking pool.
pub(in crate::scope) struct Blocking<F: FnOnce() -> T, T, D: Done<T>>(Option<(F, TaskEnv, D)>);

impl<F: FnOnce() -> T, T, D: Done<T>> Blocking<F, T, D> {
    pub(in crate::scope) fn new(env: TaskEnv, work: F, done: D) -> Self {
        Self(Some((work, env, done)))
    }

    pub(in crate::scope) fn run(mut self) -> Option<D::Output> {
        let (work, mut env, done) = self.0.take()?;
        let end = env.run(work).map_or_else(TaskEnd::from_panic, TaskEnd::Returned);
        env.finish(end, None::<fn()>, done)
    }
}

impl<F: FnOnce() -> T, T, D: Done<T>> Drop for Blocking<F, T, D> {
    fn drop(&mut self) {
        if let Some((work, env, done)) = self.0.take() {
            env.finish(TaskEnd::Cancelled, Some(|| drop(work)), done);
        }
    }
}
