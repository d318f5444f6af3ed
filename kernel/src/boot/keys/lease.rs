//! Access to one open key.

use std::fmt;
use std::marker::PhantomData;

use kernel_core::{Key, Node, PerKey};

use super::opening::Held;
use crate::context::{Bound, Viewer};

/// Keeps one key open, and gives its subsystems. It comes from [`Keyed`](super::Keyed).
///
/// A key with a lease is never closed for being idle. Any other close waits for the leases until the
/// `stop_timeout`, then stops the key's subsystems all the same and reports where the rest were taken.
/// The key does not open again until those have been dropped.
///
/// So hold one for a request or a piece of work, and watch [`closing`](Self::closing) in a long one.
pub struct Lease<K: Key>(pub(super) Held, pub(super) PhantomData<fn() -> K>);

impl<K: Key> Lease<K> {
    /// The value of the subsystem `S` for this key. `S` must be `per = K`.
    ///
    /// # Panics
    /// If `S` is in a crate that the linker left out, so that the plan does not have it.
    #[track_caller]
    pub fn get<S: Node + PerKey<K>>(&self) -> &S::Context {
        let (opened, node) = (&self.0.0.opened, S::DESCRIPTOR.get());
        let value = opened.plan.index_of(node).and_then(|index| opened.values[index].as_ref());
        match value.and_then(|value| value.downcast_ref()) {
            Some(value) => value,
            None => panic!("`{}` is not in the plan", node.name),
        }
    }

    /// Binds the key and its subsystems' contexts around `future`, beside all that is bound where
    /// that is first polled. The key may close while it runs, unless the lease is kept.
    pub fn enter<F: IntoFuture>(&self, future: F) -> Bound<F::IntoFuture> {
        let opened = &self.0.0.opened;
        opened.slots.view_within(Viewer::All, &opened.outer).enter_over_bound(future.into_future())
    }

    /// Resolves once the key has begun to close, and so is waiting for this lease to be dropped.
    ///
    /// # Cancel safety
    /// Dropping this future changes nothing.
    pub async fn closing(&self) {
        self.0.0.opened.opening.closing.wait().await;
    }
}

impl<K: Key> Clone for Lease<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K: Key> fmt::Debug for Lease<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.0.0.opened.text).finish()
    }
}
