//! Forking the three kinds of child, for both kinds of scope handle.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::internal::problem;
use crate::scope::task::run::{Blocking, Done, TaskEnd, TaskEnv, spawn};
use crate::scope::tree::current;
use crate::scope::tree::label::{Label, Name, Role};
use crate::scope::tree::node::Node;
use crate::scope::tree::panic::ignore_panic;
use crate::scope::tree::status::{Interrupted, ScopeFailure};
use crate::scope::tree::stopping::Stopping;

#[derive(Clone)]
pub(in crate::scope) struct Forker {
    pub(in crate::scope) node: Arc<Node>,
    pub(in crate::scope) runtime: Handle,
    pub(in crate::scope) grace: Duration,
    pub(in crate::scope) name: Option<Name>,
}

impl Forker {
    pub(in crate::scope) fn named(&self, name: Cow<'static, str>) -> Self {
        Self { name: Some(name.into()), ..self.clone() }
    }

    /// `N` is the user's own type, which names the child by default.
    #[inline]
    #[track_caller]
    pub(in crate::scope) fn admit<N>(&self, role: Role) -> Option<TaskEnv> {
        self.admit_at::<N>(role, Location::caller())
    }

    #[inline]
    pub(in crate::scope) fn admit_at<N>(
        &self,
        role: Role,
        location: &'static Location<'static>,
    ) -> Option<TaskEnv> {
        let started = current::fork_time(&self.node);
        let name = self.name.clone().unwrap_or_else(Name::of::<N>);
        let label = Label { name, location, started };
        TaskEnv::inherit(|| self.node.admit(&label, role))
    }

    #[inline]
    pub(in crate::scope) fn task<F, D>(
        &self,
        env: TaskEnv,
        future: F,
        done: D,
    ) -> JoinHandle<Option<D::Output>>
    where
        F: Future + Send + 'static,
        D: Done<F::Output>,
    {
        spawn(&self.runtime, env, future, done)
    }

    pub(in crate::scope) fn graceful<F, D>(
        &self,
        env: TaskEnv,
        start: impl FnOnce(Stopping) -> F,
        done: D,
    ) -> JoinHandle<Option<D::Output>>
    where
        F: Future + Send + 'static,
        D: Done<F::Output>,
    {
        let (stopping, grace) = (self.node.stopping(), self.grace);
        let future = start(stopping.clone());
        let limited = async move {
            let overrun = async {
                stopping.requested().await;
                tokio::time::sleep(grace).await;
            };
            tokio::select! {
                biased;
                output = future => Some(output),
                () = overrun => None,
            }
        };
        let done = move |end, scope: &Node| {
            let end = match end {
                TaskEnd::Returned(Some(output)) => TaskEnd::Returned(output),
                TaskEnd::Returned(None) => {
                    let (name, location) = (scope.label.name.text(), scope.label.location);
                    ignore_panic(|| {
                        problem!(target: "kernel::scope", WARN, scope = name, location = display(&location), grace = debug(&grace), "a child overran its grace period");
                    });
                    TaskEnd::Cancelled
                }
                TaskEnd::Panicked(panic) => TaskEnd::Panicked(panic),
                TaskEnd::Cancelled => TaskEnd::Cancelled,
            };
            done.done(end, scope)
        };
        spawn(&self.runtime, env, limited, done)
    }

    pub(in crate::scope) fn blocking<T: 'static, D: Done<T>>(
        &self,
        env: TaskEnv,
        work: impl FnOnce(Stopping) -> T + Send + 'static,
        done: D,
    ) -> JoinHandle<Option<D::Output>> {
        let stopping = self.node.stopping();
        let blocking = Blocking::new(env, move || work(stopping), done);
        self.runtime.spawn_blocking(move || blocking.run())
    }
}

impl fmt::Debug for Forker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("name", &self.node.label.name.text())
            .field("cancelled", &self.node.is_cancelled())
            .finish_non_exhaustive()
    }
}

/// What the child returned. Any other end is dealt with here, alike for every scope.
#[inline]
pub(in crate::scope) fn returned<T>(end: TaskEnd<T>, scope: &Node) -> Option<T> {
    match end {
        TaskEnd::Returned(output) => return Some(output),
        TaskEnd::Panicked(panic) => scope.fail(ScopeFailure::Panic(panic)),
        TaskEnd::Cancelled if scope.is_cancelled() => {}
        // Nobody but the runtime drops the child of an open scope.
        TaskEnd::Cancelled => scope.fail(ScopeFailure::Interrupted(Interrupted::RuntimeShutDown)),
    }
    None
}
