//! What a reload does to the entries of a `#[config(each = "..")]`. An entry is replaced whole.

use std::collections::HashMap;
use std::sync::Arc;

use super::live::{Outcome, part};
use crate::de::leaves::{Content, contents};
use crate::field::entries::{Entries, EntryMap};
use crate::load::instance::Instance;
use crate::model::key::Key;
use crate::model::user_code::Guarded;

/// The entries that one load has read.
pub(super) struct Table {
    section: Key,
    entries: Guarded<Entries>,
    /// What the sources said of each.
    contents: HashMap<Arc<str>, Arc<[Content]>>,
}

impl Table {
    /// `None` for an ordinary config.
    pub(super) fn of(instance: &Instance) -> Option<Self> {
        let (entries, basis) = (instance.entries()?.clone(), &instance.basis);
        let (section, all) = (basis.root.key.clone(), contents(&basis.root, &basis.leaves));
        let of_entry =
            |name: &Arc<str>| (name.clone(), part(&all, Some(&section.child(name))).into());
        let contents = entries.current().keys().map(of_entry).collect();
        Some(Self { section, entries: Guarded::new(entries), contents })
    }

    /// Takes what differs from `new`. It runs none of the user's code.
    pub(super) fn apply(&mut self, new: &Self, outcome: &mut Outcome) {
        let (before, read) = (self.entries.current(), new.entries.current());
        let differs = |name: &&Arc<str>| self.contents.get(*name) != new.contents.get(*name);
        let changed: Vec<_> = before.keys().chain(read.keys()).filter(differs).collect();
        if changed.is_empty() {
            return;
        }
        let mut next = EntryMap::clone(&before);
        for name in changed {
            outcome.changed.insert(self.section.child(name));
            match read.get(name) {
                Some(entry) => next.insert(name.clone(), entry.clone()),
                None => next.remove(name),
            };
        }
        outcome.replaced.push((self.section.clone(), self.entries.replace(next)));
        self.contents.clone_from(&new.contents);
    }
}
