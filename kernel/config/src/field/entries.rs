//! The value of a `#[config(each = "..")]`: one config for each entry of a table.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kernel_core::AnyValue;
use tokio::sync::watch;

/// The config of each entry, by name.
pub type EntryMap = BTreeMap<Arc<str>, AnyValue>;

/// The entries in force. Across a reload, one whose merged values are the same keeps its very `Arc`.
#[derive(Clone)]
pub struct Entries(watch::Sender<Arc<EntryMap>>);

impl Entries {
    pub(crate) fn new(entries: EntryMap) -> Self {
        Self(watch::Sender::new(Arc::new(entries)))
    }

    pub fn current(&self) -> Arc<EntryMap> {
        self.0.borrow().clone()
    }

    /// Is signalled by each later reload that adds, changes or removes an entry.
    pub fn changes(&self) -> watch::Receiver<Arc<EntryMap>> {
        self.0.subscribe()
    }

    /// Gives back the previous entries, for the caller to drop outside its lock.
    pub(crate) fn replace(&self, entries: EntryMap) -> Arc<EntryMap> {
        self.0.send_replace(Arc::new(entries))
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.current().keys()).finish()
    }
}
