//! The values that are bound at one point.

use std::any::{TypeId, type_name};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::Reason;
use super::gate::Gate;
use super::pins::Value;
use super::view::{Found, View};

/// The ids below it stand for "no frame" and "unused".
const FIRST_ID: u64 = 2;

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: TypeId,
    pub(super) name: &'static str,
    value: Value,
}

impl Entry {
    pub(super) fn new<T: Send + Sync + 'static>(value: Arc<T>) -> Self {
        Self { key: TypeId::of::<T>(), name: type_name::<T>(), value }
    }
}

pub(super) struct Frame {
    /// Never reused, unlike the frame's address.
    id: u64,
    /// Sorted by key.
    pub(super) entries: Box<[Entry]>,
    pub(super) view: Option<Arc<View>>,
}

impl Frame {
    pub(super) fn new(entries: Box<[Entry]>, view: Option<Arc<View>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(FIRST_ID);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), entries, view }
    }

    #[inline]
    pub(super) fn id(&self) -> u64 {
        self.id
    }

    pub(super) fn find(&self, key: TypeId) -> Result<Found<'_>, Reason> {
        static ALWAYS_OPEN: Gate = Gate::open();
        match self.entries.binary_search_by_key(&key, |entry| entry.key) {
            Ok(at) => Ok(Found::Lent(&self.entries[at].value, &ALWAYS_OPEN)),
            Err(_) => self.view.as_ref().ok_or(Reason::OutsideKernel)?.find(key),
        }
    }
}
