//! Runs one scope: the body, then the wait for every descendant, then the verdict.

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
use crate::scope::tree::current;
use crate::scope::tree::label::{Label, Name};
use crate::scope::tree::node::{Lease, Level, Node};
use crate::scope::tree::verdict::{Interrupted, ScopeFailure, Verdict};

/// How often an interrupted scope yields before it concludes that it is not going to be dropped.
/// A worker notices that its runtime is shutting down within 61 polls by default.
const YIELDS_BEFORE_GIVING_UP: usize = 256;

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
    Settled,
    Failed(E),
    Interrupted(Interrupted),
}

pub(in crate::scope) async fn drive<T, E, F>(
    options: Options,
    body: impl FnOnce(Forker) -> F,
) -> Ending<T, E>
where
    E: Debug + Send + 'static,
    F: Future<Output = Result<T, E>>,
{
    let label = Label::new(options.name, options.location);
    let timeout = options.timeout.and_then(|timeout| label.born.checked_add(timeout));
    let deadline = timeout.into_iter().chain(options.deadline).min();
    let runtime = Handle::current();
    let (lease, node) = current::open(&label, deadline);
    let future = pin!(None);
    let mut run =
        Run { future, timer: None, watching: None, now: None, judged: false, node, lease };

    // An inherited deadline needs no timer: the scope that set it cancels this one.
    match deadline {
        Some(deadline) if deadline <= label.born => run.node.fail(TIMEOUT),
        Some(deadline) => run.timer = Some(start_timer(run.node.clone(), deadline)),
        None => {}
    }
    let forker = Forker { node: run.node.clone(), runtime, grace: options.grace, name: None };
    if let Some(future) = run.guarded(|_| body(forker)) {
        run.future.set(Some(future));
    }
    run.now = Some(label.born);
    let value = poll_fn(|cx| run.poll_body(cx)).await;
    run.drop_body();
    let mut revoked = false;
    let level = poll_fn(|cx| {
        let closed = run.node.poll_empty(cx.waker(), true);
        if closed.is_pending() && !mem::replace(&mut revoked, true) {
            run.node.revoke_scopes();
        }
        closed
    })
    .await;

    // Code that blocks its thread can keep the timer from firing.
    if level != Level::Doomed && deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        run.node.fail(TIMEOUT);
    }
    if let Some(timer) = &mut run.timer {
        timer.abort();
        let _ = timer.await;
    }
    run.judged = true;
    let interrupted = match (run.node.take_verdict(), value) {
        (Verdict::Failed(ScopeFailure::Panic(panic)), _) => resume_unwind(panic),
        (Verdict::Failed(ScopeFailure::Error(error)), _) => {
            let error = (error as Box<dyn Any>).downcast();
            return Ending::Failed(*error.expect("a scope's handles all have its error type"));
        }
        (Verdict::Failed(ScopeFailure::Interrupted(interrupted)), _) => interrupted,
        (Verdict::Settled, _) => return Ending::Settled,
        (_, Some(value)) if level != Level::Doomed => return Ending::Returned(value),
        _ => Interrupted::Cancelled,
    };
    // The same cause is nearly always about to drop the caller, who should not first act on an
    // error. Waiting for that for good would hang a scope that was moved away or is blocked on.
    if interrupted != Interrupted::Timeout {
        for _ in 0..YIELDS_BEFORE_GIVING_UP {
            tokio::task::yield_now().await;
        }
    }
    Ending::Interrupted(interrupted)
}

const TIMEOUT: ScopeFailure = ScopeFailure::Interrupted(Interrupted::Timeout);

/// A task of its own, so that the deadline holds while the body is busy or is not being polled.
fn start_timer(scope: Arc<Node>, deadline: Instant) -> JoinHandle<()> {
    struct Alarm(Arc<Node>, Interrupted);

    impl Drop for Alarm {
        fn drop(&mut self) {
            // The scope aborts its timer only after it has closed, and a closed scope is cancelled.
            let moot =
                if self.1 == Interrupted::Timeout { Level::Doomed } else { Level::Cancelled };
            if self.0.level() < moot {
                self.0.fail(ScopeFailure::Interrupted(self.1));
            }
        }
    }

    let sleep = tokio::time::sleep_until(deadline);
    let alarm = Alarm(scope, Interrupted::RuntimeShutDown);
    tokio::spawn(async move {
        let mut alarm = alarm;
        sleep.await;
        alarm.1 = Interrupted::Timeout;
        drop(alarm);
    })
}

struct Run<'a, F> {
    future: Pin<&'a mut Option<F>>,
    timer: Option<JoinHandle<()>>,
    /// The waker that the node has, to spare the lock on later polls.
    watching: Option<Waker>,
    /// The time of the opening, until the body's first poll.
    now: Option<Instant>,
    /// Whether the verdict has been taken.
    judged: bool,
    node: Arc<Node>,
    lease: Lease,
}

impl<F> Run<'_, F> {
    /// Runs the user's code as this scope. A panic becomes the scope's failure.
    fn guarded<R>(&mut self, run: impl FnOnce(Pin<&mut Option<F>>) -> R) -> Option<R> {
        let run = AssertUnwindSafe(|| run(self.future.as_mut()));
        let result = current::enter_body(&mut self.lease, self.now.take(), || catch_unwind(run));
        result.map_err(|panic| self.node.fail(ScopeFailure::Panic(panic))).ok()
    }

    fn drop_body(&mut self) {
        if self.future.is_some() {
            self.guarded(|mut future| future.set(None));
        }
    }

    fn poll_body<T, E>(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>>
    where
        E: Debug + Send + 'static,
        F: Future<Output = Result<T, E>>,
    {
        if self.node.level() == Level::Doomed {
            return Poll::Ready(None);
        }
        match self.guarded(|future| Some(future.as_pin_mut()?.poll(cx))).flatten() {
            Some(Poll::Ready(Ok(value))) => return Poll::Ready(Some(value)),
            Some(Poll::Ready(Err(error))) => self.node.fail(ScopeFailure::Error(Box::new(error))),
            Some(Poll::Pending) => {
                if !self.watching.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
                    self.node.watch(cx.waker());
                    self.watching = Some(cx.waker().clone());
                }
                if self.node.level() != Level::Doomed {
                    return Poll::Pending;
                }
            }
            None => {}
        }
        Poll::Ready(None)
    }
}

impl<F> Drop for Run<'_, F> {
    fn drop(&mut self) {
        if self.future.is_some() {
            // First, so that a fork from one of the body's destructors does not run.
            self.node.cancel(Level::Doomed);
            self.drop_body();
        }
        if !self.judged
            && let Verdict::Failed(failure) = self.node.take_verdict()
        {
            failure.log(&self.node.label);
        }
        if let Some(timer) = &self.timer {
            timer.abort();
        }
    }
}
