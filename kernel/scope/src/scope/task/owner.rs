//! Long-lived owners of tasks: the kernel, its subsystems, and groups within them.
//!
//! Unlike a scope, an owner is not a future. It is signalled, cancelled and awaited step by step
//! by whoever holds it, and a task's end goes to a callback instead of failing the owner.

use std::borrow::Cow;
use std::fmt;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tracing::Span;

use super::branch::Branch;
use super::run::{Blocking, Done, TaskEnd, TaskEnv, spawn};
use crate::context::Bindings;
use crate::scope::tree::current;
use crate::scope::tree::label::{Label, Name, Role};
use crate::scope::tree::node::{Membership, Node};
use crate::scope::tree::snapshot::TaskTree;
use crate::scope::tree::stopping::Stopping;

#[derive(Debug)]
pub struct TaskSpec {
    pub name: Cow<'static, str>,
    pub location: &'static Location<'static>,
    pub bindings: Bindings,
    pub span: Span,
}

/// Dropping an owner cancels nothing. It leaves its parent, and the task tree, once its last handle
/// is dropped and nothing is left below it.
#[derive(Clone)]
pub struct Owner {
    branch: Arc<Branch>,
    /// Set by [`on`](Self::on).
    runtime: Option<Handle>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        // This may be the last handle.
        let _ = self.branch.hold_until_empty();
    }
}

/// Work that runs in its caller's task. Its [`Owner`] learns of it only when it opens a scope or is
/// [shown](Self::show_as).
pub struct Member(Membership);

impl Member {
    /// The scopes that `run` opens belong to the owner.
    #[inline]
    pub fn enter<R>(&mut self, run: impl FnOnce() -> R) -> R {
        current::enter(&mut self.0, run)
    }

    /// Puts it in the task tree, unless it is there.
    #[track_caller]
    pub fn show_as(&mut self, name: &'static str) {
        let location = Location::caller();
        self.0.list(|| Label::new(Cow::Borrowed(name).into(), location));
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member").finish_non_exhaustive()
    }
}

impl Owner {
    /// An owner that belongs to nothing, wherever it is made.
    #[track_caller]
    pub fn root() -> Self {
        Self::new(None, Label::new(Name::Static("kernel"), Location::caller()), false)
    }

    /// Shows in snapshots until it is cancelled and has nothing left.
    #[track_caller]
    pub fn subsystem(&self, name: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Some(self), Label::new(name.into().into(), Location::caller()), true)
    }

    /// A part of this owner that can be signalled, cancelled and awaited by itself.
    pub fn group(&self) -> Self {
        Self::new(Some(self), self.branch.label.clone(), false)
    }

    fn new(parent: Option<&Self>, label: Label, shown: bool) -> Self {
        let branch = Branch::new(parent.map(|parent| &parent.branch), label, shown);
        Self { branch, runtime: None }
    }

    /// A handle to the same owner whose tasks run on `runtime`. If that shuts down, or has done so,
    /// they end as [`TaskEnd::Cancelled`], except for a blocking closure that is already running.
    pub fn on(&self, runtime: Handle) -> Self {
        Self { branch: self.branch.clone(), runtime: Some(runtime) }
    }

    fn node(&self) -> &Arc<Node> {
        self.branch.node()
    }

    /// `done` is called once: after the future is dropped, and before the task leaves the tree.
    pub fn spawn<F: Future + Send + 'static>(
        &self,
        spec: TaskSpec,
        future: F,
        done: impl FnOnce(TaskEnd<F::Output>) + Send + 'static,
    ) {
        match self.admit(spec, Role::Task) {
            Some(env) => self.spawn_boxed(env, Box::pin(future), Box::new(done)),
            None => refuse(future, done),
        }
    }

    /// The task hears [`signal`](Self::signal), and is dropped by [`cancel`](Self::cancel).
    pub fn spawn_graceful<F: Future + Send + 'static>(
        &self,
        spec: TaskSpec,
        start: impl FnOnce(Stopping) -> F,
        done: impl FnOnce(TaskEnd<F::Output>) + Send + 'static,
    ) {
        let Some(mut env) = self.admit(spec, Role::Signalled) else { return refuse(start, done) };
        let alive = Alive::new(self.graceful().clone());
        let done = move |end| {
            done(end);
            drop(alive);
        };
        let started = {
            // A timer or socket that `start` makes belongs with the task.
            let _runtime = self.runtime.as_ref().map(Handle::enter);
            env.run(|| start(self.stopping()))
        };
        match started {
            Ok(future) => self.spawn_boxed(env, Box::pin(future), Box::new(done)),
            Err(panic) => done(TaskEnd::from_panic(panic)),
        }
    }

    /// The boxes let all tasks with one output share their code, of which tokio has much.
    fn spawn_boxed<T: 'static>(
        &self,
        env: TaskEnv,
        future: Pin<Box<dyn Future<Output = T> + Send>>,
        done: Box<dyn FnOnce(TaskEnd<T>) + Send>,
    ) {
        spawn(&self.runtime(), env, future, Callback(done));
    }

    pub fn spawn_blocking<T: 'static>(
        &self,
        spec: TaskSpec,
        work: impl FnOnce(Stopping) -> T + Send + 'static,
        done: impl FnOnce(TaskEnd<T>) + Send + 'static,
    ) {
        if let Some(job) = self.blocking_job(spec, work, done) {
            self.runtime().spawn_blocking(job);
        }
    }

    /// A blocking task for the caller to find a thread for. `None` if this owner is cancelled.
    pub fn blocking_job<T: 'static, W, D>(
        &self,
        spec: TaskSpec,
        work: W,
        done: D,
    ) -> Option<impl FnOnce() + Send + use<T, W, D>>
    where
        W: FnOnce(Stopping) -> T + Send + 'static,
        D: FnOnce(TaskEnd<T>) + Send + 'static,
    {
        let Some(env) = self.admit(spec, Role::Blocking) else {
            refuse(work, done);
            return None;
        };
        let stopping = self.stopping();
        let blocking = Blocking::new(env, move || work(stopping), Callback(done));
        Some(move || blocking.run().unwrap_or_default())
    }

    fn admit(&self, spec: TaskSpec, role: Role) -> Option<TaskEnv> {
        let membership = self.node().admit(&Label::new(spec.name.into(), spec.location), role)?;
        Some(TaskEnv::new(spec.bindings, spec.span, membership))
    }

    fn runtime(&self) -> Cow<'_, Handle> {
        let known = self.runtime.as_ref().or(self.branch.runtime.as_ref());
        known.map_or_else(|| Cow::Owned(Handle::current()), Cow::Borrowed)
    }

    /// Runs a borrowed future in place, so that the scopes it opens belong to this owner. The
    /// future itself is the caller's to drop, and runs even if the owner is cancelled.
    pub fn enter<F: Future, N: Into<Cow<'static, str>>>(
        &self,
        name: N,
        location: &'static Location<'static>,
        future: F,
    ) -> impl Future<Output = F::Output> + use<F, N> {
        struct Entered<'a, F>(Pin<&'a mut Option<F>>, Membership);

        impl<F> Drop for Entered<'_, F> {
            fn drop(&mut self) {
                current::enter(&mut self.1, || self.0.set(None));
            }
        }

        let (owner, name) = (self.clone(), Name::from(name.into()));
        async move {
            let membership = owner.node().admit(&Label::new(name, location), Role::Inline);
            drop(owner);
            let future = pin!(Some(future));
            let mut entered =
                Entered(future, membership.expect("an inline member is always admitted"));
            poll_fn(|cx| {
                let future = entered.0.as_mut().as_pin_mut().expect("present until the drop");
                current::enter(&mut entered.1, || future.poll(cx))
            })
            .await
        }
    }

    /// [`enter`](Self::enter) for a future that is written by hand, and often ends in one poll.
    #[inline]
    pub fn member(&self) -> Member {
        Member(Membership::unlisted(self.node().clone()))
    }

    /// Asks this owner's own graceful and blocking tasks to stop, later ones too.
    pub fn signal(&self) {
        self.stopping().request();
    }

    pub fn stopping(&self) -> Stopping {
        self.node().stopping()
    }

    fn graceful(&self) -> &watch::Sender<usize> {
        self.branch.graceful.get_or_init(|| watch::Sender::new(0))
    }

    /// Waits until none of this owner's own graceful tasks is alive.
    pub async fn graceful_ended(&self) {
        if let Some(alive) = self.branch.graceful.get() {
            let _ = alive.subscribe().wait_for(|&alive| alive == 0).await;
        }
    }

    /// Cancels every descendant. Later spawns never run.
    pub fn cancel(&self) {
        self.branch.cancel();
    }

    /// Whether no descendant is alive.
    pub fn is_idle(&self) -> bool {
        self.branch.is_idle()
    }

    /// Waits until no descendant is alive.
    pub async fn drained(&self) {
        self.branch.drained().await;
    }

    pub fn tree(&self) -> TaskTree {
        let mut tree = TaskTree::default();
        self.branch.add_to(&mut tree, None);
        tree
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Owner").field(&self.branch.label.name.text()).finish()
    }
}

fn refuse<T>(work: impl Sized, done: impl FnOnce(TaskEnd<T>)) {
    let dropped = catch_unwind(AssertUnwindSafe(|| drop(work)));
    done(dropped.map_or_else(TaskEnd::from_panic, |()| TaskEnd::Cancelled));
}

struct Callback<D>(D);

impl<T, D: FnOnce(TaskEnd<T>) + Send + 'static> Done<T> for Callback<D> {
    type Output = ();

    fn done(self, end: TaskEnd<T>, _: &Node) -> Option<()> {
        (self.0)(end);
        None
    }
}

/// Counts one graceful task.
struct Alive(watch::Sender<usize>);

impl Alive {
    fn new(count: watch::Sender<usize>) -> Self {
        count.send_if_modified(|alive| {
            *alive += 1;
            false
        });
        Self(count)
    }
}

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.send_if_modified(|alive| {
            *alive -= 1;
            *alive == 0
        });
    }
}
