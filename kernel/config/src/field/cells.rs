//! Finds the reloadable fields inside a config, which serde gives no way to visit.
//!
//! While a config is deserialized, each `Reloadable` that is made reports here. One that was read
//! from a source is known by its key. One that came from a default has no key yet. It can be told
//! by its position, which shows when a spare copy of the config is dropped, but only among the
//! fields of structs, which drop in the order they are declared. One in a default map or list is
//! never reloaded.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use crate::model::key::Key;
use crate::model::user_code::{Erased, Guarded, contain};

/// The newtype name by which a `Reloadable` makes itself known to the deserializer.
pub(crate) const MARKER: &str = "$kernel::Reloadable";

/// The storage of a `Reloadable`, without its type.
pub(crate) trait Storage: Any + Send + Sync {
    /// Takes the value of `other`, which has the same type, and gives back its own.
    fn take_value_of(&self, other: &dyn Storage) -> Option<Erased>;
}

impl<T: Send + Sync + 'static> Storage for watch::Sender<Arc<T>> {
    fn take_value_of(&self, other: &dyn Storage) -> Option<Erased> {
        let value = (other as &dyn Any).downcast_ref::<Self>()?.borrow().clone();
        Some(self.send_replace(value))
    }
}

/// One reloadable field.
#[derive(Clone)]
pub(crate) struct Cell {
    storage: Guarded<Arc<dyn Storage>>,
    place: Place,
    /// Whether the key of its place is its own.
    is_read: bool,
}

impl Cell {
    pub(crate) fn key(&self) -> Option<&Key> {
        self.is_read.then_some(&self.place.key)
    }

    /// Learns its key from the same field of a later config.
    pub(crate) fn identify(&mut self, later: &Self) {
        if later.is_read {
            (self.place, self.is_read) = (later.place.clone(), true);
        }
    }

    /// Takes the value of `other`, and gives back its own.
    pub(crate) fn take_value_of(&self, other: &Self) -> Option<Erased> {
        self.storage.take_value_of(&**other.storage)
    }

    /// Drops it, and returns whether its value's destructor, if it ran, did not panic.
    pub(crate) fn release(self) -> bool {
        contain(|| drop(self.storage.into_inner())).is_some()
    }

    fn value_type(&self) -> TypeId {
        (&**self.storage as &dyn Any).type_id()
    }
}

/// What was being read when a cell was made.
#[derive(Clone, Default)]
struct Place {
    /// The cell's own key, or that of a table that holds it.
    key: Key,
    /// The outermost key from which only fields of structs lead there.
    owner: Key,
}

#[derive(Default)]
struct Log {
    place: Place,
    made: Vec<Cell>,
    dropped: Vec<usize>,
}

thread_local! {
    static LOG: RefCell<Option<Log>> = const { RefCell::new(None) };
}

fn log<T>(write: impl FnOnce(&mut Log) -> T) -> Option<T> {
    // A `Reloadable` may be dropped while its thread ends.
    LOG.try_with(|log| log.borrow_mut().as_mut().map(write)).ok().flatten()
}

fn logging<T>(run: impl FnOnce() -> T) -> (T, Log) {
    let outer = LOG.replace(Some(Log::default()));
    let output = run();
    (output, LOG.replace(outer).unwrap_or_default())
}

pub(crate) fn note_made(storage: Arc<dyn Storage>) {
    let storage = Guarded::new(storage);
    log(|log| log.made.push(Cell { storage, place: log.place.clone(), is_read: false }));
}

pub(crate) fn note_last_as_read() {
    log(|log| log.made.last_mut().map(|cell| cell.is_read = true));
}

pub(crate) fn note_dropped<T: ?Sized>(storage: &Arc<T>) {
    log(|log| log.dropped.push(Arc::as_ptr(storage).addr()));
}

/// Held while a key is deserialized. It has the place to go back to.
pub(crate) struct Within(Option<Place>);

impl Within {
    /// `key` is a struct's field, or else something that can come and go.
    pub(crate) fn enter(key: &Key, is_field: bool) -> Self {
        Self(log(|log| {
            let owner = if is_field { &log.place.owner } else { key }.clone();
            std::mem::replace(&mut log.place, Place { key: key.clone(), owner })
        }))
    }
}

impl Drop for Within {
    fn drop(&mut self) {
        log(|log| log.place = self.0.take().unwrap_or_default());
    }
}

/// The cells that `build` makes, in order.
pub(crate) fn made_by<T>(build: impl FnOnce() -> T) -> (T, Vec<Cell>) {
    let (output, log) = logging(build);
    (output, log.made)
}

/// Drops `config`, and gives the indices of those of `cells` that it held, in field order.
/// `None` if a destructor panics.
pub(crate) fn field_order(config: Erased, cells: &[Cell]) -> Option<Vec<usize>> {
    let addresses = cells.iter().map(|cell| Arc::as_ptr(&cell.storage).addr());
    let mut indices: HashMap<usize, usize> = addresses.zip(0..).collect();
    let (dropped, log) = logging(|| contain(|| drop(config)));
    dropped.map(|()| log.dropped.iter().filter_map(|address| indices.remove(address)).collect())
}

/// For each of `live`, the same field among `later`, if there is no doubt. Both are in field order.
///
/// `is_position_sound` must be false if one collection may have gained the cells that another lost.
pub(crate) fn pair<'a>(
    live: &[&Cell],
    later: &'a [Cell],
    is_position_sound: bool,
) -> Vec<Option<&'a Cell>> {
    let by_key: HashMap<_, _> =
        later.iter().filter_map(|cell| Some(((cell.key()?, cell.value_type()), cell))).collect();
    let mut pairs: Vec<Option<&Cell>> =
        live.iter().map(|cell| by_key.get(&(cell.key()?, cell.value_type())).copied()).collect();
    if !is_position_sound {
        return pairs;
    }

    let mut groups = HashMap::<(&Key, TypeId), (Vec<usize>, Vec<&Cell>)>::new();
    for (index, cell) in live.iter().enumerate() {
        groups.entry((&cell.place.owner, cell.value_type())).or_default().0.push(index);
    }
    for cell in later {
        groups.entry((&cell.place.owner, cell.value_type())).or_default().1.push(cell);
    }
    for (indices, later) in groups.into_values() {
        let agree = |(&index, other): (&usize, &&Cell)| match pairs[index] {
            Some(paired) => std::ptr::eq(paired, *other),
            None => live[index].key().is_none() || other.key().is_none(),
        };
        if indices.len() == later.len() && indices.iter().zip(&later).all(agree) {
            indices.into_iter().zip(later).for_each(|(index, cell)| pairs[index] = Some(cell));
        }
    }
    pairs
}
