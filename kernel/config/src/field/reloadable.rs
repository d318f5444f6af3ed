//! The one kind of config field that can change.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};
use tokio::sync::watch;

use super::cells;

/// A config field that follows reloads. It is written in the sources as a plain `T`.
///
/// Clones share the value. Each field changes on its own, so put values that must change together
/// in one `Reloadable` of a struct.
///
/// A reload validates each config both as written and with the fixed values that are in force. In
/// these cases a new value is [refused](crate::Reloaded::refused) until a restart, as a fixed key's is:
///
/// - The field would appear or vanish. Write `Reloadable<Option<T>>` with `#[serde(default)]`, and
///   `Reloadable<Vec<T>>`, not the other way round.
/// - It came with the default of a map, a list or an `Option`, so it has no key. The first value of a
///   defaulted field beside it may be refused too.
/// - It lies in an item of a list in which a fixed key has changed. Another item may have moved there.
/// - It lies under serde's `flatten` or `untagged`.
///
/// ```
/// use kernel::prelude::*;
///
/// #[config(section = "audit")]
/// #[derive(serde::Deserialize)]
/// struct Audit {
///     #[serde(default)]
///     level: Reloadable<String>,
/// }
///
/// async fn follow(Audit { level }: &Audit) {
///     let mut changes = level.changes();
///     println!("the level is {}", level.get());
///     loop {
///         println!("the level is now {}", changes.next().await);
///     }
/// }
/// ```
pub struct Reloadable<T> {
    storage: Arc<watch::Sender<Arc<T>>>,
}

impl<T: Send + Sync + 'static> Reloadable<T> {
    /// Holds `value`: for a serde default, or for a config that is built by hand.
    pub fn new(value: T) -> Self {
        let storage = Arc::new(watch::Sender::new(Arc::new(value)));
        cells::note_made(storage.clone());
        Self { storage }
    }
}

impl<T> Reloadable<T> {
    /// The current value, at the cost of a read lock and a reference count.
    pub fn get(&self) -> Arc<T> {
        self.storage.borrow().clone()
    }

    /// The changes from now on. Call this before [`get`](Self::get) to miss none.
    pub fn changes(&self) -> Changes<T> {
        Changes { receiver: self.storage.subscribe() }
    }
}

impl<T> Clone for Reloadable<T> {
    fn clone(&self) -> Self {
        Self { storage: self.storage.clone() }
    }
}

impl<T> Drop for Reloadable<T> {
    fn drop(&mut self) {
        cells::note_dropped(&self.storage);
    }
}

impl<T: Default + Send + Sync + 'static> Default for Reloadable<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Send + Sync + 'static> From<T> for Reloadable<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: fmt::Debug> fmt::Debug for Reloadable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reloadable").field(&self.get()).finish()
    }
}

/// Writes the current value as a plain `T`.
impl<T: Serialize> Serialize for Reloadable<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(&self.get(), serializer)
    }
}

impl<'de, T: Deserialize<'de> + Send + Sync + 'static> Deserialize<'de> for Reloadable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Inner<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Send + Sync + 'static> Visitor<'de> for Inner<T> {
            type Value = Reloadable<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a reloadable value")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(
                self,
                deserializer: D,
            ) -> Result<Self::Value, D::Error> {
                T::deserialize(deserializer).map(Reloadable::new)
            }
        }

        deserializer.deserialize_newtype_struct(cells::MARKER, Inner(PhantomData))
    }
}

/// The changes of one [`Reloadable`].
pub struct Changes<T> {
    receiver: watch::Receiver<Arc<T>>,
}

impl<T> Changes<T> {
    /// Waits for a value that this has not returned yet. After several reloads it gives only the
    /// latest. If no reload comes, it waits for ever.
    ///
    /// # Cancel safety
    /// Dropping the future loses no change.
    pub async fn next(&mut self) -> Arc<T> {
        if self.receiver.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.receiver.borrow_and_update().clone()
    }
}

impl<T> fmt::Debug for Changes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}
