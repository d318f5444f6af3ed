//! Runs one scope: the body, then the wait for every descendant, then the result.
//!
//! The frames of [`drive`] and [`Body`] are on the stack once for each nested scope, and are
//! compiled for each body. All that does not poll the body is therefore in [`OpenScope`].

use std::any::Any;
use std::fmt::Debug;
use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::forker::Forker;
use super::reschedule::reschedule;
use crate::scope::tree::current;
use crate::scope::tree::label::{Label, Name, Timestamp};
use crate::scope::tree::node::{Level, Membership, Node};
use crate::scope::tree::panic::ignore_panic;
use crate::scope::tree::status::{Interrupted, ScopeFailure, Status};

const TIMEOUT: ScopeFailure = ScopeFailure::Interrupted(Interrupted::Timeout);

pub(in crate::scope) struct Options {
    pub(in crate::scope) name: Name,
    pub(in crate::scope) location: &'static Location<'static>,
    pub(in crate::scope) timeout: Option<Duration>,
    pub(in crate::scope) deadline: Option<Instant>,
    pub(in crate::scope) grace: Duration,
}

pub(in crate::scope) enum Ending<T, E> {
    Returned(T),
    /// The policy cancelled the scope.
    CancelledByPolicy,
    Failed(E),
    Interrupted(Interrupted),
}

/// `conclude` makes the output, which spares the caller a future of its own around this one.
pub(in crate::scope) async fn drive<T, E, F, R>(
    options: Options,
    start: impl FnOnce(Forker) -> F,
    conclude: impl FnOnce(Ending<T, E>) -> R,
) -> R
where
    E: Debug + Send + 'static,
    F: Future<Output = Result<T, E>>,
{
    let future = pin!(None);
    let mut body = Body::start(options, future, start);
    let value = (&mut body).await;
    body.drop_future();
    let status = body.scope.close(value.is_some()).await;
    drop(body);
    conclude(ending(status, value))
}

fn ending<T, E: 'static>(status: Status, value: Option<T>) -> Ending<T, E> {
    let failure = match status {
        Status::Failed(failure) => failure,
        Status::CancelledByPolicy => return Ending::CancelledByPolicy,
        _ => return Ending::Returned(value.expect("a scope that did not fail has a value")),
    };
    ignore_panic(|| drop(value));
    match failure {
        ScopeFailure::Panic(panic) => resume_unwind(panic),
        ScopeFailure::Interrupted(interrupted) => Ending::Interrupted(interrupted),
        ScopeFailure::Error(error) => {
            let error = (error as Box<dyn Any>).downcast();
            Ending::Failed(*error.expect("a scope's handles all have its error type"))
        }
    }
}

/// The user's future, polled and dropped as the scope. Gives `None` if it did not return `Ok`.
struct Body<'a, F> {
    future: Pin<&'a mut Option<F>>,
    scope: OpenScope,
}

impl<'a, F> Body<'a, F> {
    #[inline(never)]
    fn start(
        options: Options,
        mut future: Pin<&'a mut Option<F>>,
        start: impl FnOnce(Forker) -> F,
    ) -> Self {
        let (mut scope, forker) = OpenScope::new(options);
        scope.run(|| future.set(Some(start(forker))));
        Self { future, scope }
    }

    #[inline(never)]
    fn drop_future(&mut self) {
        if self.future.is_some() {
            self.scope.run(|| self.future.set(None));
        }
    }
}

impl<T, E: Debug + Send + 'static, F: Future<Output = Result<T, E>>> Future for Body<'_, F> {
    type Output = Option<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Self { future, scope } = self.get_mut();
        let Some(future) = future.as_mut().as_pin_mut().filter(|_| !scope.is_aborted()) else {
            return Poll::Ready(None);
        };
        let entered = current::enter_body(&mut scope.membership, scope.opened.take());
        let polled = catch_unwind(AssertUnwindSafe(|| future.poll(cx)));
        drop(entered);
        scope.after_poll(polled, cx.waker())
    }
}

impl<F> Drop for Body<'_, F> {
    fn drop(&mut self) {
        if self.future.is_some() {
            // First, so that a fork from one of the body's destructors does not run.
            self.scope.node.cancel(Level::Aborted);
            self.drop_future();
        }
    }
}

struct OpenScope {
    timer: Option<JoinHandle<()>>,
    /// The waker that the node has, to spare the lock on later polls.
    watching: Option<Waker>,
    /// The time of the opening, until the body's first poll.
    opened: Option<Timestamp>,
    /// The scope's own deadline. An inherited one needs no timer: its scope cancels this one.
    deadline: Option<Instant>,
    status_taken: bool,
    node: Arc<Node>,
    membership: Membership,
}

impl OpenScope {
    fn new(options: Options) -> (Self, Forker) {
        let (now, runtime) = (Instant::now(), Handle::current());
        let label = Label { name: options.name, location: options.location, started: now.into() };
        let timeout = options.timeout.and_then(|timeout| now.checked_add(timeout));
        let deadline = timeout.into_iter().chain(options.deadline).min();
        let (membership, node) = current::open(&label, deadline);
        let mut timer = None;
        match deadline {
            Some(deadline) if deadline <= now => node.fail(TIMEOUT),
            Some(deadline) => timer = Some(start_timer(node.clone(), deadline)),
            None => {}
        }
        let forker = Forker { node: node.clone(), runtime, grace: options.grace, name: None };
        let opened = Some(label.started);
        (
            Self { timer, watching: None, opened, deadline, status_taken: false, node, membership },
            forker,
        )
    }

    #[inline]
    fn is_aborted(&self) -> bool {
        self.node.level() == Level::Aborted
    }

    /// Runs the user's code as this scope. A panic becomes the scope's failure.
    fn run(&mut self, run: impl FnOnce()) {
        let entered = current::enter_body(&mut self.membership, None);
        let result = catch_unwind(AssertUnwindSafe(run));
        drop(entered);
        result.unwrap_or_else(|panic| self.node.fail(ScopeFailure::from_panic(panic)));
    }

    fn after_poll<T, E: Debug + Send + 'static>(
        &mut self,
        polled: std::thread::Result<Poll<Result<T, E>>>,
        waker: &Waker,
    ) -> Poll<Option<T>> {
        match polled {
            Ok(Poll::Ready(Ok(value))) => return Poll::Ready(Some(value)),
            Ok(Poll::Ready(Err(error))) => self.node.fail(ScopeFailure::Error(Box::new(error))),
            Ok(Poll::Pending) if self.park(waker) => return Poll::Pending,
            Ok(Poll::Pending) => {}
            Err(panic) => self.node.fail(ScopeFailure::from_panic(panic)),
        }
        Poll::Ready(None)
    }

    /// Asks for a wake when the scope is aborted. Returns `false` if it is too late.
    fn park(&mut self, waker: &Waker) -> bool {
        if !self.watching.as_ref().is_some_and(|watching| watching.will_wake(waker)) {
            self.node.watch(waker);
            self.watching = Some(waker.clone());
        }
        !self.is_aborted()
    }

    /// Waits for the descendants. The status is `Pending` only if the body's value is the result.
    async fn close(&mut self, has_value: bool) -> Status {
        let mut ended_leaks = false;
        let level = poll_fn(|cx| {
            let closed = self.node.poll_empty(cx.waker(), true);
            if closed.is_pending() && !mem::replace(&mut ended_leaks, true) {
                self.node.end_leaked_scopes();
            }
            closed
        })
        .await;

        // Code that blocks its thread can keep the timer from firing.
        if level != Level::Aborted && self.deadline.is_some_and(|at| at <= Instant::now()) {
            self.node.fail(TIMEOUT);
        }
        if let Some(timer) = &mut self.timer {
            timer.abort();
            let _ = timer.await;
        }
        self.status_taken = true;
        let interrupted = match self.node.take_status() {
            Status::Pending if !has_value || level == Level::Aborted => Interrupted::Cancelled,
            Status::Failed(ScopeFailure::Interrupted(interrupted)) => interrupted,
            status => return status,
        };
        // The same cause is nearly always about to drop the caller, who should not first act on an
        // error. Waiting for that for good would hang a scope that was moved away or is blocked on.
        if interrupted != Interrupted::Timeout {
            reschedule().await;
        }
        Status::Failed(ScopeFailure::Interrupted(interrupted))
    }
}

impl Drop for OpenScope {
    fn drop(&mut self) {
        if !self.status_taken {
            // First, since logging runs the user's code.
            self.node.cancel(Level::Aborted);
            if let Status::Failed(failure) = self.node.take_status() {
                failure.log(&self.node.label);
            }
        }
        if let Some(timer) = &self.timer {
            timer.abort();
        }
    }
}

/// A task of its own, so that the deadline holds while the body is busy or is not being polled.
fn start_timer(scope: Arc<Node>, deadline: Instant) -> JoinHandle<()> {
    struct Timer(Arc<Node>, Interrupted);

    impl Drop for Timer {
        fn drop(&mut self) {
            // The scope stops its timer only after it has closed, and a closed scope is cancelled.
            let ignored_from =
                if self.1 == Interrupted::Timeout { Level::Aborted } else { Level::Cancelled };
            if self.0.level() < ignored_from {
                self.0.fail(ScopeFailure::Interrupted(self.1));
            }
        }
    }

    let sleep = tokio::time::sleep_until(deadline);
    let timer = Timer(scope, Interrupted::RuntimeShutDown);
    tokio::spawn(async move {
        let mut timer = timer;
        sleep.await;
        timer.1 = Interrupted::Timeout;
        drop(timer);
    })
}
