//! Scopes whose children's results go to a policy.

use std::borrow::Cow;
use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::scope::fork::drive::{Ending, Options, drive};
use crate::scope::fork::forker::{Forker, returned};
use crate::scope::task::run::{Done, TaskEnd, TaskEnv};
use crate::scope::tree::label::Role;
use crate::scope::tree::node::Node;
use crate::scope::tree::panic::ignore_panic;
use crate::scope::tree::snapshot::TaskTree;
use crate::scope::tree::status::{Interrupted, PendingError, ScopeFailure};
use crate::scope::tree::stopping::Stopping;
use crate::{Error, Result};

/// A policy's answer to a fork or a completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// The scope goes on.
    Continue,
    /// The children and the body are cancelled, and the policy is asked to finish.
    Cancel,
}

/// Decides when a scope of children that return `T` ends, and what it returns.
///
/// The hooks run one at a time, on the task that forked or completed, so they should be quick, and
/// must not fork into the same scope. Children are numbered from 0 in fork order. A child's panic
/// never reaches the policy: it cancels the scope and is resumed, as is a hook's own panic.
///
/// ```
/// use kernel::scope::{Flow, Policy, with_policy};
///
/// struct Successes<T>(Vec<T>);
///
/// impl<T: Send + 'static> Policy<T> for Successes<T> {
///     type Output = Vec<T>;
///
///     fn on_complete(&mut self, _: usize, result: kernel::Result<T>) -> Flow {
///         self.0.extend(result.inspect_err(|error| eprintln!("skipped: {error:#}")));
///         Flow::Continue
///     }
///
///     fn finish(self) -> kernel::Result<Vec<T>> {
///         Ok(self.0)
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let ports = with_policy(Successes(Vec::new()), async |s| {
///     for port in ["http", "443"] {
///         s.fork_into(async move { port.parse::<u16>() });
///     }
///     Ok(())
/// });
/// assert_eq!(ports.await?, [443]);
/// # Ok(()) }
/// ```
pub trait Policy<T>: Send + 'static {
    /// What the scope returns.
    type Output;

    /// Called for each fork, even one that comes after cancellation. If the answer is
    /// [`Flow::Cancel`], this child does not run.
    fn on_fork(&mut self, index: usize) -> Flow {
        let _ = index;
        Flow::Continue
    }

    /// Called for each child that returns, even after cancellation. An error is now the policy's to
    /// return or to log.
    fn on_complete(&mut self, index: usize, result: Result<T>) -> Flow;

    /// Called if the deadline cancelled the scope, once the children are gone. Return `Ok` to go on
    /// to [`finish`](Self::finish) with partial results.
    ///
    /// # Errors
    /// By default [`Interrupted::Timeout`], which the scope returns.
    fn on_timeout(&mut self) -> Result<()> {
        Err(Interrupted::Timeout.into())
    }

    /// Called once the children are gone, unless the body failed or something panicked.
    ///
    /// # Errors
    /// Whatever the scope should return.
    fn finish(self) -> Result<Self::Output>;
}

/// A policy as the forking and completing tasks share it. Only the scope and a running hook hold
/// it strongly, so a scope that is dropped lets go of it without waiting for the hook.
struct Shared<P>(Mutex<PolicyState<P>>);

struct PolicyState<P> {
    /// `None` once the scope has ended.
    policy: Option<P>,
    forks: usize,
}

/// Hides the policy's type from the handle.
trait Hooks<T>: Send + Sync {
    fn fork(&self) -> (usize, Flow);
    fn complete(&self, index: usize, result: Result<T>) -> Flow;
}

// A poisoned lock means that the policy has panicked. It is not asked again.
impl<T, P: Policy<T>> Hooks<T> for Shared<P> {
    fn fork(&self) -> (usize, Flow) {
        let Ok(mut state) = self.0.lock() else { return (0, Flow::Cancel) };
        let index = state.forks;
        state.forks += 1;
        (index, state.policy.as_mut().map_or(Flow::Cancel, |policy| policy.on_fork(index)))
    }

    fn complete(&self, index: usize, result: Result<T>) -> Flow {
        if let Ok(mut state) = self.0.lock()
            && let Some(policy) = &mut state.policy
        {
            return policy.on_complete(index, result);
        }
        drop(result.map_err(PendingError::new));
        Flow::Cancel
    }
}

impl<P> Shared<P> {
    fn take(&self) -> Option<P> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).policy.take()
    }
}

/// This may run while the scope resumes a panic, when a second one would abort the process.
impl<P> Drop for Shared<P> {
    fn drop(&mut self) {
        ignore_panic(|| drop(self.take()));
    }
}

pub(in crate::scope) fn drive_with_policy<T: 'static, O, F: Future<Output = Result<()>>>(
    options: Options,
    policy: impl Policy<T, Output = O>,
    body: impl FnOnce(PolicyScope<T>) -> F,
) -> impl Future<Output = Result<O>> {
    let shared = Arc::new(Shared(Mutex::new(PolicyState { policy: Some(policy), forks: 0 })));
    let hooks = Arc::downgrade(&shared);
    let start = move |forker| body(PolicyScope { forker, hooks });
    drive(options, start, move |ending| {
        let timed_out = match ending {
            Ending::Returned(()) | Ending::CancelledByPolicy => false,
            Ending::Interrupted(Interrupted::Timeout) => true,
            Ending::Interrupted(interrupted) => return Err(interrupted.into()),
            Ending::Failed(error) => return Err(error),
        };
        let mut policy = shared.take().expect("only the scope takes its policy");
        if timed_out {
            policy.on_timeout()?;
        }
        policy.finish()
    })
}

/// Forks children whose results go to a [`Policy`]. The methods are those of
/// [`Scope`](crate::scope::Scope), but return nothing.
pub struct PolicyScope<T> {
    forker: Forker,
    hooks: Weak<dyn Hooks<T>>,
}

impl<T: 'static> PolicyScope<T> {
    /// Forks a child that is dropped on cancellation.
    #[track_caller]
    pub fn fork(&self, future: impl Future<Output = Result<T>> + Send + 'static) {
        self.fork_into(future);
    }

    /// Like [`fork`](Self::fork), for a future with another error type.
    #[track_caller]
    pub fn fork_into<X, F>(&self, future: F)
    where
        X: Into<Error>,
        F: Future<Output = Result<T, X>> + Send + 'static,
    {
        self.fork_at(Location::caller(), future);
    }

    pub(in crate::scope) fn fork_at<X, F>(&self, location: &'static Location<'static>, future: F)
    where
        X: Into<Error>,
        F: Future<Output = Result<T, X>> + Send + 'static,
    {
        if let Some((env, done)) = self.admit::<F>(Role::Task, location) {
            self.forker.task(env, future, done);
        }
    }

    /// Forks a child that is signalled on cancellation, and dropped after the grace period.
    #[track_caller]
    pub fn fork_graceful<F>(&self, start: impl FnOnce(Stopping) -> F)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        if let Some((env, done)) = self.admit::<F>(Role::Graceful, Location::caller()) {
            self.forker.graceful(env, start, done);
        }
    }

    /// Runs `work` on the blocking pool. It is signalled on cancellation, and always awaited.
    #[track_caller]
    pub fn fork_blocking<F>(&self, work: F)
    where
        F: FnOnce(Stopping) -> Result<T> + Send + 'static,
    {
        if let Some((env, done)) = self.admit::<F>(Role::Blocking, Location::caller()) {
            self.forker.blocking(env, work, done);
        }
    }

    /// A handle to the same scope whose forks have this name in the task tree.
    #[must_use = "only forks from the returned handle get the name"]
    pub fn named(&self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { forker: self.forker.named(name.into()), hooks: self.hooks.clone() }
    }

    /// Whether the scope is cancelled or has returned, so that a fork would not run.
    pub fn is_cancelled(&self) -> bool {
        self.forker.node.is_cancelled()
    }

    /// A snapshot of this scope and its descendants. It can be taken on any thread.
    pub fn tree(&self) -> TaskTree {
        TaskTree::of_scope(&self.forker.node)
    }

    fn admit<N>(
        &self,
        role: Role,
        location: &'static Location<'static>,
    ) -> Option<(TaskEnv, ToPolicy<T>)> {
        // Admission comes first: after it, the scope cannot close between the hook and the fork.
        let env = self.forker.admit_at::<N>(role, location);
        let node = &self.forker.node;
        let hooks = self.hooks.upgrade()?;
        match catch_unwind(AssertUnwindSafe(|| hooks.fork())) {
            Ok((index, Flow::Continue)) => {
                return Some((env?, ToPolicy { hooks: self.hooks.clone(), index }));
            }
            Ok((_, Flow::Cancel)) => node.cancel_by_policy(),
            Err(panic) => node.fail(ScopeFailure::Panic(panic)),
        }
        None
    }
}

struct ToPolicy<T> {
    hooks: Weak<dyn Hooks<T>>,
    index: usize,
}

impl<T: 'static, X: Into<Error>> Done<Result<T, X>> for ToPolicy<T> {
    type Output = ();

    fn done(self, end: TaskEnd<Result<T, X>>, scope: &Node) -> Option<()> {
        let result = returned(end, scope)?.map_err(Into::into);
        let Some(hooks) = self.hooks.upgrade() else {
            drop(result.map_err(PendingError::new));
            return None;
        };
        (hooks.complete(self.index, result) == Flow::Cancel).then(|| scope.cancel_by_policy())
    }
}

impl<T> Clone for PolicyScope<T> {
    fn clone(&self) -> Self {
        Self { forker: self.forker.clone(), hooks: self.hooks.clone() }
    }
}

impl<T> fmt::Debug for PolicyScope<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.forker.fmt(f)
    }
}
