//! Opens and closes the keys of one type.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use kernel_core::Key;

use super::error::KeyError;
use super::index::Id;
use super::lease::Lease;
use super::table::Table;
use crate::boot::HookEnv;

/// The keys of type `K`, each with its own instance of every subsystem that is `per = K`. Take it as
/// a parameter, which puts those subsystems in the plan.
///
/// ```standalone_crate
/// use kernel::Keyed;
/// use kernel::prelude::*;
///
/// #[kernel::key]
/// #[derive(Clone, PartialEq, Eq, Hash)]
/// struct Tenant(String);
///
/// impl std::fmt::Display for Tenant {
///     fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
///         self.0.fmt(f)
///     }
/// }
///
/// #[subsystem(per = Tenant)]
/// fn folder(tenant: &Tenant) -> std::path::PathBuf {
///     ["data", &tenant.0].iter().collect()
/// }
///
/// #[subsystem]
/// struct Api(#[inject] Keyed<Tenant>);
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let app = Kernel::builder().boot().await?;
/// let lease = app.get::<Api>().0.open(Tenant("acme".into())).await?;
/// assert!(lease.get::<folder>().ends_with("acme"));
/// # Ok(()) }
/// ```
///
/// # Failures
/// A key is whole or absent. When a constructor or a task of it fails for good, it closes and backs
/// off as [`Restart::forever`](crate::Restart::forever) does, and no other key notices. A declared key
/// is then opened again by the kernel, and any other by the next [`open`](Self::open). Failed keys
/// show in [health](crate::health::KeysHealth), and have no say in readiness.
///
/// # Order
/// Keys close after those that hold a `Keyed` have stopped, and before what they depend on does. When
/// that restarts, they close, `open` waits, and the declared keys come back. Two openings of a key
/// never overlap: while code or a lease of the last one is left, `open` fails and names it.
///
/// # Limits
/// At `max_open` keys (10,000 by default), a new one takes the place of the one that has been idle
/// longest. A key that is leased or declared is never idle. Up to 64 keys open at once. One that has
/// been opening or closing for a second no longer makes others wait. Of the failed keys that
/// are not declared, the latest 1,024 are remembered, each for a minute. Logs, reports and health
/// show a key's first 200 characters, and no metric has one as a label.
pub struct Keyed<K: Key> {
    table: Arc<Table>,
    key: PhantomData<fn() -> K>,
}

impl<K: Key> Keyed<K> {
    /// Gives a lease on `key`, opening it unless it is open.
    ///
    /// All callers of one key share one attempt, which sees none of their contexts. If the key is
    /// closing, or what it depends on is down, this waits. It waits for a constructor's `retry` too,
    /// until that one's `start_timeout` or a shutdown of the kernel.
    ///
    /// # Errors
    /// See [`KeyError`].
    ///
    /// # Cancel safety
    /// Dropping this future does not stop the key from opening.
    #[track_caller]
    pub fn open(&self, key: K::Id) -> impl Future<Output = Result<Lease<K>, KeyError>> + Send {
        let location = Location::caller();
        async move {
            let held = match self.table.get(&key, location) {
                Some(held) => held,
                None => Box::pin(self.table.open(Id::new(key), location)).await?,
            };
            Ok(Lease(held, PhantomData))
        }
    }

    /// Gives a lease on `key` if it is open. It opens nothing.
    #[track_caller]
    pub fn get(&self, key: &K::Id) -> Option<Lease<K>> {
        self.table.get(key, Location::caller()).map(|held| Lease(held, PhantomData))
    }

    /// Closes `key`: signals [`Lease::closing`], waits for the leases until the `stop_timeout`, and
    /// stops its subsystems in reverse. It cancels an opening in progress. A declared key is then
    /// opened again. Drop your own lease first.
    ///
    /// # Errors
    /// The first thing that failed or ran out of time on the way. The key is closed all the same.
    ///
    /// # Cancel safety
    /// Once polled, dropping this future does not interrupt the close.
    pub async fn close(&self, key: &K::Id) -> Result<(), KeyError> {
        match self.table.close(key) {
            Some(opening) => {
                opening.closed.wait().await.clone().map_or(Ok(()), |it| Err(KeyError::Failed(it)))
            }
            None => Ok(()),
        }
    }

    /// The keys that are open now, in no particular order.
    pub fn keys(&self) -> Vec<K::Id> {
        let ids = self.table.open_ids();
        ids.iter().filter_map(|id| id.downcast_ref::<K::Id>()).cloned().collect()
    }
}

impl<K: Key<Id = K> + Clone + fmt::Display> Keyed<K> {
    /// Declares the keys that should be open, and returns at once. The kernel opens them, and opens
    /// them again after a failure. It closes those that were declared before and are not now, and
    /// leaves alone those that were only opened on demand.
    ///
    /// # Errors
    /// [`KeyError::Full`] if there are more than `max_open`. Nothing changes then.
    pub fn reconcile(&self, keys: impl IntoIterator<Item = K>) -> Result<(), KeyError>
    where
        K: Eq + std::hash::Hash,
    {
        let mut seen = std::collections::HashSet::new();
        let distinct = keys.into_iter().filter(|key| seen.insert(key.clone()));
        self.table.reconcile(distinct.map(Id::new).collect())
    }
}

impl<K: Key> Clone for Keyed<K> {
    fn clone(&self) -> Self {
        Self { table: self.table.clone(), key: PhantomData }
    }
}

impl<K: Key> fmt::Debug for Keyed<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keyed<{}>", std::any::type_name::<K>())
    }
}

impl HookEnv {
    pub(crate) fn keyed<K: Key>(&self) -> Keyed<K> {
        Keyed::of(self.graph.kernel()).expect("taking a `Keyed` plans its keys")
    }

    /// The id of the key whose subsystem this is.
    pub(crate) fn key_id(&self) -> &dyn Any {
        &*self.graph.key.as_ref().expect("only a subsystem of a key asks for it").id
    }
}

impl<K: Key> Keyed<K> {
    /// `None` if the keys are not in the plan.
    pub(crate) fn of(kernel: &crate::boot::state::graph::Graph) -> Option<Self> {
        let table = Table::of(kernel, kernel.plan.index_of(K::SET.get())?);
        Some(Self { table, key: PhantomData })
    }
}
