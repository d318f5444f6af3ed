//! Long-lived owners of tasks: the kernel, its subsystems, and groups within them.
//!
//! Unlike a scope, an owner is not a future. It is signalled, cancelled and awaited step by step
//! by whoever holds it, and a task's end goes to a callback instead of failing the owner.

use std::borrow::Cow;
use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Wake, Waker};

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tracing::Span;

use super::run::{Blocking, Done, Seat, Task, TaskEnd};
use crate::context::Bindings;
use crate::scope::tree::current;
use crate::scope::tree::label::{Label, Name, Role};
use crate::scope::tree::node::{Lease, Level, Node};
use crate::scope::tree::snapshot::TaskTree;
use crate::scope::tree::stopping::Stopping;

pub(crate) struct TaskSpec {
    pub(crate) name: Cow<'static, str>,
    pub(crate) location: &'static Location<'static>,
    pub(crate) bindings: Bindings,
    pub(crate) span: Span,
}

/// Dropping an owner cancels nothing.
#[derive(Clone)]
pub(crate) struct Owner(Arc<Inner>);

struct Inner {
    node: Arc<Node>,
    /// Only a subsystem shows in snapshots.
    shown: bool,
    /// For a spawn from a thread that is not the runtime's.
    runtime: Option<Handle>,
    /// Never shrinks: the plan bounds their number.
    children: Mutex<Vec<Owner>>,
    /// How many graceful tasks are alive.
    graceful: OnceLock<watch::Sender<usize>>,
    emptied: OnceLock<Arc<Emptied>>,
}

/// Shares the node's one waker among any number of waiters.
#[derive(Default)]
struct Emptied(Notify);

impl Wake for Emptied {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

impl Owner {
    /// An owner that belongs to nothing, wherever it is made.
    #[track_caller]
    pub(crate) fn root() -> Self {
        Self::new(Label::new(Name::Static("kernel"), Location::caller()), false)
    }

    /// Shows in snapshots until it is cancelled and has nothing left.
    #[track_caller]
    pub(crate) fn subsystem(&self, name: &'static str) -> Self {
        self.adopt(Self::new(Label::new(Name::Static(name), Location::caller()), true))
    }

    /// A part of this owner that can be signalled, cancelled and awaited by itself.
    pub(crate) fn group(&self) -> Self {
        self.adopt(Self::new(self.0.node.label.clone(), false))
    }

    fn new(label: Label, shown: bool) -> Self {
        let node = Node::root(label);
        // Nobody waits for an owner's verdict, so a failure that reaches it has to be logged.
        node.take_verdict();
        Self(Arc::new(Inner {
            node,
            shown,
            runtime: Handle::try_current().ok(),
            children: Mutex::default(),
            graceful: OnceLock::new(),
            emptied: OnceLock::new(),
        }))
    }

    fn adopt(&self, child: Self) -> Self {
        self.children().push(child.clone());
        if self.0.node.is_cancelled() {
            child.cancel();
        }
        child
    }

    fn children(&self) -> MutexGuard<'_, Vec<Self>> {
        self.0.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `done` is called once: after the future is dropped, and before the task leaves the tree.
    pub(crate) fn spawn<F: Future + Send + 'static>(
        &self,
        spec: TaskSpec,
        future: F,
        done: impl FnOnce(TaskEnd<F::Output>) + Send + 'static,
    ) {
        match self.seat(spec, Role::Task) {
            Some(seat) => drop(self.runtime().spawn(Task::new(seat, future, Callback(done)))),
            None => refuse(future, done),
        }
    }

    /// The task hears [`signal`](Self::signal), and is dropped by [`cancel`](Self::cancel).
    pub(crate) fn spawn_graceful<F: Future + Send + 'static>(
        &self,
        spec: TaskSpec,
        start: impl FnOnce(Stopping) -> F,
        done: impl FnOnce(TaskEnd<F::Output>) + Send + 'static,
    ) {
        let Some(mut seat) = self.seat(spec, Role::Signalled) else { return refuse(start, done) };
        let alive = Alive::new(self.graceful().clone());
        let done = move |end| {
            done(end);
            drop(alive);
        };
        match seat.run(|| start(self.stopping())) {
            Ok(future) => drop(self.runtime().spawn(Task::new(seat, future, Callback(done)))),
            Err(panic) => done(TaskEnd::Panicked(panic)),
        }
    }

    pub(crate) fn spawn_blocking<T: 'static>(
        &self,
        spec: TaskSpec,
        work: impl FnOnce(Stopping) -> T + Send + 'static,
        done: impl FnOnce(TaskEnd<T>) + Send + 'static,
    ) {
        let Some(seat) = self.seat(spec, Role::Blocking) else { return refuse(work, done) };
        let stopping = self.stopping();
        let blocking = Blocking::new(seat, move || work(stopping), Callback(done));
        self.runtime().spawn_blocking(move || blocking.run());
    }

    fn seat(&self, spec: TaskSpec, role: Role) -> Option<Seat> {
        let lease = self.0.node.admit(Label::new(spec.name.into(), spec.location), role)?;
        Some(Seat { bindings: spec.bindings, span: spec.span, lease })
    }

    fn runtime(&self) -> Handle {
        self.0.runtime.clone().unwrap_or_else(Handle::current)
    }

    /// Runs a borrowed future in place, so that the scopes it opens belong to this owner. The
    /// future itself is the caller's to drop, and runs even if the owner is cancelled.
    pub(crate) fn enter<F: Future, N: Into<Cow<'static, str>>>(
        &self,
        name: N,
        location: &'static Location<'static>,
        future: F,
    ) -> impl Future<Output = F::Output> + use<F, N> {
        struct Entered<'a, F>(Pin<&'a mut Option<F>>, Lease);

        impl<F> Drop for Entered<'_, F> {
            fn drop(&mut self) {
                current::enter(&mut self.1, || self.0.set(None));
            }
        }

        let (node, name) = (self.0.node.clone(), Name::from(name.into()));
        async move {
            let lease = node.admit(Label::new(name, location), Role::Inline);
            let future = pin!(Some(future));
            let mut entered = Entered(future, lease.expect("an inline member is always admitted"));
            poll_fn(|cx| {
                let future = entered.0.as_mut().as_pin_mut().expect("present until the drop");
                current::enter(&mut entered.1, || future.poll(cx))
            })
            .await
        }
    }

    /// Asks this owner's own graceful and blocking tasks to stop, later ones too.
    pub(crate) fn signal(&self) {
        self.stopping().request();
    }

    pub(crate) fn stopping(&self) -> Stopping {
        self.0.node.stopping()
    }

    fn graceful(&self) -> &watch::Sender<usize> {
        self.0.graceful.get_or_init(|| watch::Sender::new(0))
    }

    /// Waits until none of this owner's own graceful tasks is alive.
    pub(crate) async fn graceful_ended(&self) {
        if let Some(alive) = self.0.graceful.get() {
            let _ = alive.subscribe().wait_for(|&alive| alive == 0).await;
        }
    }

    /// Cancels every descendant. Later spawns never run.
    pub(crate) fn cancel(&self) {
        self.0.node.cancel(Level::Doomed);
        let children = self.children().clone();
        children.iter().for_each(Self::cancel);
    }

    /// Whether no descendant is alive.
    pub(crate) fn is_idle(&self) -> bool {
        self.0.node.is_empty() && self.children().iter().all(Self::is_idle)
    }

    /// Waits until no descendant is alive.
    pub(crate) async fn drained(&self) {
        loop {
            let mut busy = Vec::new();
            self.find_busy(&mut busy);
            if busy.is_empty() {
                return;
            }
            for owner in busy {
                let emptied = owner.0.emptied.get_or_init(Arc::default);
                let notified = emptied.0.notified();
                if owner.0.node.poll_empty(&Waker::from(emptied.clone()), false).is_pending() {
                    notified.await;
                }
            }
        }
    }

    fn find_busy(&self, busy: &mut Vec<Self>) {
        if !self.0.node.is_empty() {
            busy.push(self.clone());
        }
        self.children().iter().for_each(|child| child.find_busy(busy));
    }

    pub(crate) fn tree(&self) -> TaskTree {
        let mut tree = TaskTree::default();
        self.add_to(&mut tree, None);
        tree
    }

    fn add_to(&self, tree: &mut TaskTree, mut parent: Option<usize>) {
        let node = &self.0.node;
        if self.0.shown {
            if node.is_cancelled() && self.is_idle() {
                return;
            }
            parent = Some(tree.add_subsystem(node, parent));
        }
        tree.add_members(node, parent);
        let children = self.children().clone();
        children.iter().for_each(|child| child.add_to(tree, parent));
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Owner").field(&self.0.node.label.name.text()).finish()
    }
}

fn refuse<T>(work: impl Sized, done: impl FnOnce(TaskEnd<T>)) {
    drop(work);
    done(TaskEnd::Cancelled);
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
