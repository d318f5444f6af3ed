//! How a child's value reaches the code that forked it.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::scope::tree::current;
use crate::scope::tree::node::{Node, Ticket};

/// A child's value, to be awaited. Dropping it does not cancel the child, and the scope still
/// waits for it.
///
/// If the child fails, this future never completes: the scope drops the code that awaits it and
/// returns the error.
///
/// # Panics
/// When the child gave no value and the awaiting code is not being cancelled with it: after
/// [`Scope::cancel`](crate::scope::Scope::cancel), or outside the scope. Waiting would never end.
pub struct Fork<T> {
    /// `None` if the child never ran, or once it has been awaited.
    pub(in crate::scope) task: Option<JoinHandle<Option<T>>>,
    /// The child's place, if `T` has a destructor.
    pub(in crate::scope) place: Option<(Arc<Node>, Ticket)>,
}

impl<T> Future for Fork<T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Some(task) = &mut self.task else { return await_drop() };
        let value = ready!(Pin::new(task).poll(cx)).ok().flatten();
        self.task = None;
        value.map_or_else(await_drop, Poll::Ready)
    }
}

/// Left to itself, tokio drops an unwanted output after the task has left the tree, which could be
/// after the scope has returned. So either the child drops the value before it leaves, or this does.
impl<T> Drop for Fork<T> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(task), Some((scope, ticket))) = (&self.task, &self.place)
            && !task.is_finished()
            && !scope.pass_value(*ticket)
        {
            // The child's code is gone and its value is on the way out, on another thread.
            while !task.is_finished() && tokio::task::try_id() != Some(task.id()) {
                std::thread::yield_now();
            }
        }
    }
}

#[cold]
fn await_drop<T>() -> Poll<T> {
    assert!(
        current::is_doomed(),
        "awaited a fork that has no value: its child was cancelled or failed, or the value was taken"
    );
    Poll::Pending
}

impl<T> fmt::Debug for Fork<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fork").finish_non_exhaustive()
    }
}

/// The values of several children in the order they complete. Made by
/// [`Scope::as_completed`](crate::scope::Scope::as_completed).
pub struct Completions<T> {
    pub(in crate::scope) values: mpsc::UnboundedReceiver<T>,
    pub(in crate::scope) missing: usize,
}

impl<T> Completions<T> {
    /// The next value, or `None` once every child has given its own or was cancelled by
    /// [`Scope::cancel`](crate::scope::Scope::cancel).
    ///
    /// # Cancel safety
    /// Dropping this future loses no value.
    pub async fn next(&mut self) -> Option<T> {
        poll_fn(|cx| match ready!(self.values.poll_recv(cx)) {
            Some(value) => {
                self.missing -= 1;
                Poll::Ready(Some(value))
            }
            // A child has failed: the body must not take what it has for the whole.
            None if self.missing > 0 && current::is_doomed() => Poll::Pending,
            None => Poll::Ready(None),
        })
        .await
    }
}

impl<T> fmt::Debug for Completions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completions").field("missing", &self.missing).finish_non_exhaustive()
    }
}
