//! What one deserialization of one config finds out along the way.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::model::entry::Entry;
use crate::config::model::key::Key;
use crate::config::source::file::Stamp;

/// The entry that won for each key; `None` where no source sets a field.
pub(in crate::config) type Leaves = BTreeMap<Key, Option<Arc<Entry>>>;

/// Where a known config is written.
pub(in crate::config) struct Section {
    pub(in crate::config) key: Key,
    /// Whether it is the kernel's own, which a user's struct with a field of its name sees too.
    pub(in crate::config) is_built_in: bool,
}

pub(in crate::config) struct Pass<'a> {
    /// Every known section. A config does not see those that lie under its own.
    pub(in crate::config) sections: &'a [Section],
    pub(in crate::config) leaves: RefCell<Leaves>,
    /// The mounted secrets that were read.
    pub(in crate::config) stamps: RefCell<Vec<Stamp>>,
}

impl<'a> Pass<'a> {
    pub(in crate::config) fn new(sections: &'a [Section]) -> Self {
        Self { sections, leaves: RefCell::default(), stamps: RefCell::default() }
    }

    pub(in crate::config) fn record(&self, key: Key, entry: Option<&Arc<Entry>>) {
        self.leaves.borrow_mut().insert(key, entry.cloned());
    }
}

/// The part of `map` at or under `key`.
pub(in crate::config) fn under<'a, T>(
    map: &'a BTreeMap<Key, T>,
    key: &'a Key,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range(key..).take_while(|(leaf, _)| key.contains(leaf))
}
