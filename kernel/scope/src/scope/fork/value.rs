//! How a child's value reaches the code that forked it.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::slot::Slot;
use crate::scope::tree::current;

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
    pub(super) task: Option<JoinHandle<Option<T>>>,
    /// Where the value is if `T` has a destructor, until it has been awaited.
    pub(super) slot: Option<Arc<Slot<T>>>,
}

impl<T> Future for Fork<T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Some(task) = &mut self.task else { return await_drop() };
        let value = ready!(Pin::new(task).poll(cx)).ok().flatten();
        self.task = None;
        value.or_else(|| self.slot.take()?.close()).map_or_else(await_drop, Poll::Ready)
    }
}

impl<T> Drop for Fork<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = &self.slot {
            drop(slot.close());
        }
    }
}

#[cold]
fn await_drop<T>() -> Poll<T> {
    assert!(
        current::is_aborted(),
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
            None if self.missing > 0 && current::is_aborted() => Poll::Pending,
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
