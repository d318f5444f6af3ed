//! What one deserialization of one config finds out along the way.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::entry::Entry;
use super::file::Stamp;
use super::key::Key;

/// The entry that won for each key; `None` where no source sets a field.
pub(super) type Leaves = BTreeMap<Key, Option<Arc<Entry>>>;

pub(super) struct Pass<'a> {
    /// Every registered section. A config does not see those that lie under its own.
    pub(super) sections: &'a [Key],
    pub(super) leaves: RefCell<Leaves>,
    /// The mounted secrets that were read.
    pub(super) stamps: RefCell<Vec<Stamp>>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(sections: &'a [Key]) -> Self {
        Self { sections, leaves: RefCell::default(), stamps: RefCell::default() }
    }

    pub(super) fn record(&self, key: Key, entry: Option<&Arc<Entry>>) {
        self.leaves.borrow_mut().insert(key, entry.cloned());
    }
}

/// The part of `map` at or under `key`.
pub(super) fn under<'a, T>(
    map: &'a BTreeMap<Key, T>,
    key: &'a Key,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range(key..).take_while(|(leaf, _)| key.contains(leaf))
}
