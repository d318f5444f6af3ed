//! The handle that a scope's body forks with.

use std::borrow::Cow;
use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::mem::needs_drop;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::forker::{Forker, returned};
use super::slot::Slot;
use super::value::{Completions, Fork};
use crate::scope::task::run::{Done, TaskEnd, TaskEnv};
use crate::scope::tree::label::Role;
use crate::scope::tree::node::{Level, Node};
use crate::scope::tree::snapshot::TaskTree;
use crate::scope::tree::status::ScopeFailure;
use crate::scope::tree::stopping::Stopping;

/// Forks children into a scope whose error type is `E`.
///
/// A clone may be moved into a child, which then forks siblings. A fork never runs if the scope is
/// cancelled or has returned; the latter is logged as a warning.
pub struct Scope<E = crate::Error> {
    forker: Forker,
    error: PhantomData<fn(E)>,
}

impl<E: Debug + Send + 'static> Scope<E> {
    pub(in crate::scope) fn new(forker: Forker) -> Self {
        Self { forker, error: PhantomData }
    }

    /// Runs `future` as a task of its own, with the contexts and the span that are current here.
    /// Its `Err` or panic cancels the scope. On cancellation it is dropped.
    #[inline]
    #[track_caller]
    pub fn fork<T, F>(&self, future: F) -> Fork<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.fork_into(future)
    }

    /// Like [`fork`](Self::fork), for a future whose error converts into the scope's.
    #[inline]
    #[track_caller]
    pub fn fork_into<T, X, F>(&self, future: F) -> Fork<T>
    where
        T: Send + 'static,
        X: Into<E>,
        F: Future<Output = Result<T, X>> + Send + 'static,
    {
        let env = self.forker.admit::<F>(Role::Task);
        self.deliver(env, |env, done| self.forker.task(env, future, done))
    }

    /// Forks a child that cleans up asynchronously. On cancellation it is signalled, runs on for
    /// the [grace period](crate::scope::Builder::grace), and is then dropped.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> kernel::Result<()> {
    /// let flushed = kernel::scope(async |s| {
    ///     let writer = s.fork_graceful(async |stopping| {
    ///         stopping.requested().await;
    ///         Ok("flushed")
    ///     });
    ///     s.cancel();
    ///     Ok(writer.await)
    /// });
    /// assert_eq!(flushed.await?, "flushed");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn fork_graceful<T, F>(&self, start: impl FnOnce(Stopping) -> F) -> Fork<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let env = self.forker.admit::<F>(Role::Graceful);
        self.deliver(env, |env, done| self.forker.graceful(env, start, done))
    }

    /// Runs `work` on the blocking pool, with the current contexts. It cannot be dropped, so the
    /// scope always waits for it: poll [`Stopping::is_requested`] to return early.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> kernel::Result<()> {
    /// let root = kernel::scope(async |s| {
    ///     let search = s.fork_blocking(|stopping| {
    ///         Ok((0..u64::MAX).take_while(|_| !stopping.is_requested()).find(|n| n * n == 1369))
    ///     });
    ///     Ok(search.await)
    /// });
    /// assert_eq!(root.await?, Some(37));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn fork_blocking<T, F>(&self, work: F) -> Fork<T>
    where
        T: Send + 'static,
        F: FnOnce(Stopping) -> Result<T, E> + Send + 'static,
    {
        let env = self.forker.admit::<F>(Role::Blocking);
        self.deliver(env, |env, done| self.forker.blocking(env, work, done))
    }

    /// Forks every future, and gives their values in the order they complete.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> kernel::Result<()> {
    /// let total = kernel::scope(async |s| {
    ///     let mut sizes = s.as_completed(["a", "bcd"].map(async |page| Ok(page.len())));
    ///     let mut total = 0;
    ///     while let Some(size) = sizes.next().await {
    ///         total += size;
    ///     }
    ///     Ok(total)
    /// });
    /// assert_eq!(total.await?, 4);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn as_completed<T, F>(&self, futures: impl IntoIterator<Item = F>) -> Completions<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let (sender, values) = mpsc::unbounded_channel();
        let mut missing = 0;
        for future in futures {
            missing += 1;
            let Some(env) = self.forker.admit::<F>(Role::Task) else { break };
            let sender = sender.clone();
            let done = move |end, scope: &Node| sender.send(value::<T, E, E>(end, scope)?).ok();
            self.forker.task(env, future, done);
        }
        Completions { values, missing }
    }

    /// A handle to the same scope whose forks have this name in the task tree. By default a child
    /// is named after the function that made its future.
    #[must_use = "only forks from the returned handle get the name"]
    pub fn named(&self, name: impl Into<Cow<'static, str>>) -> Self {
        Self::new(self.forker.named(name.into()))
    }

    /// Cancels the children, present and future. The body goes on, and the scope returns its value
    /// once they are gone. Awaiting the [`Fork`] of a child that this has dropped panics.
    pub fn cancel(&self) {
        self.forker.node.cancel(Level::Cancelled);
    }

    /// Whether the scope is cancelled or has returned, so that a fork would not run.
    pub fn is_cancelled(&self) -> bool {
        self.forker.node.is_cancelled()
    }

    /// A snapshot of this scope and its descendants. It can be taken on any thread.
    pub fn tree(&self) -> TaskTree {
        TaskTree::of_scope(&self.forker.node)
    }

    #[inline]
    fn deliver<T>(
        &self,
        env: Option<TaskEnv>,
        spawn: impl FnOnce(TaskEnv, Deliver<T, E>) -> JoinHandle<Option<T>>,
    ) -> Fork<T> {
        let Some(env) = env else { return Fork { task: None, slot: None } };
        let slot = needs_drop::<T>().then(|| Arc::new(Slot::new()));
        Fork { task: Some(spawn(env, Deliver(slot.clone(), PhantomData))), slot }
    }
}

/// Puts a child's value into its slot if it has one, and otherwise makes it the task's output.
struct Deliver<T, E>(Option<Arc<Slot<T>>>, PhantomData<fn(E)>);

impl<T: Send + 'static, X: Into<E>, E: Debug + Send + 'static> Done<Result<T, X>>
    for Deliver<T, E>
{
    type Output = T;

    #[inline]
    fn done(self, end: TaskEnd<Result<T, X>>, scope: &Node) -> Option<T> {
        let value = value::<T, X, E>(end, scope)?;
        let Some(slot) = self.0 else { return Some(value) };
        slot.fill(value);
        None
    }
}

#[inline]
fn value<T, X: Into<E>, E: Debug + Send + 'static>(
    end: TaskEnd<Result<T, X>>,
    scope: &Node,
) -> Option<T> {
    returned(end, scope)?
        .map_err(|error| scope.fail(ScopeFailure::Error(Box::<E>::new(error.into()))))
        .ok()
}

impl<E> Clone for Scope<E> {
    fn clone(&self) -> Self {
        Self { forker: self.forker.clone(), error: PhantomData }
    }
}

impl<E> Debug for Scope<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.forker.fmt(f)
    }
}
