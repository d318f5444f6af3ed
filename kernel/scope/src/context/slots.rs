//! The contexts of one kernel.

use std::any::TypeId;
use std::collections::HashMap;
use std::fmt;
use std::hash::BuildHasherDefault;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, Weak};

use super::error::Reason;
use super::gate::{Closed, Gate};
use super::hasher::TypeHasher;
use super::pins::Value;

/// One node of the plan. Edges are indices of other slots.
#[derive(Debug)]
pub struct SlotSpec {
    pub context: TypeId,
    pub name: &'static str,
    /// Visible without an edge: a config or an input.
    pub public: bool,
    /// It has hooks, so it is offered to a [`LiveSlot`] only while it runs.
    pub runs: bool,
    /// The kernel must get the value back, so a reader holds it only for the length of a read. Only
    /// such a slot may be filled again.
    pub reclaimed: bool,
    pub depends_on: Vec<usize>,
    pub wants: Vec<usize>,
}

pub(super) struct Slot {
    pub(super) spec: Arc<SlotSpec>,
    pub(super) gate: Gate,
    /// The previous slot with the same context type.
    pub(super) previous_of_type: Option<usize>,
    value: RwLock<Option<Value>>,
    offered: AtomicBool,
}

impl Slot {
    fn empty(previous_of_type: Option<usize>, spec: Arc<SlotSpec>) -> Self {
        let (offered, value) = (AtomicBool::new(!spec.runs), RwLock::new(None));
        Self { spec, gate: Gate::open(), previous_of_type, value, offered }
    }

    pub(super) fn read(&self) -> Result<Value, Reason> {
        let value = self.value.read().unwrap_or_else(PoisonError::into_inner);
        self.gate.check()?;
        value.clone().ok_or(Reason::NotInitialized)
    }
}

/// One slot for each node of a plan.
pub struct Slots {
    pub(super) slots: Box<[Slot]>,
    pub(super) last_of_type: Arc<HashMap<TypeId, usize, BuildHasherDefault<TypeHasher>>>,
}

impl Slots {
    pub fn new(specs: Vec<SlotSpec>) -> Arc<Self> {
        let mut last_of_type = HashMap::with_capacity_and_hasher(specs.len(), Default::default());
        let slots = specs.into_iter().enumerate();
        let slots = slots.map(|(index, spec)| {
            Slot::empty(last_of_type.insert(spec.context, index), Arc::new(spec))
        });
        Arc::new(Self { slots: slots.collect(), last_of_type: Arc::new(last_of_type) })
    }

    /// Empty slots for the same plan.
    pub fn empty_copy(&self) -> Arc<Self> {
        let slots =
            self.slots.iter().map(|slot| Slot::empty(slot.previous_of_type, slot.spec.clone()));
        Arc::new(Self { slots: slots.collect(), last_of_type: self.last_of_type.clone() })
    }

    /// # Panics
    /// If the slot is full.
    pub fn fill(&self, index: usize, value: Value) {
        let slot = &self.slots[index];
        let SlotSpec { name, reclaimed, .. } = *slot.spec;
        let mut cell = slot.value.write().unwrap_or_else(PoisonError::into_inner);
        assert!(cell.is_none(), "`{name}` got its context twice");
        *cell = Some(value);
        if reclaimed {
            slot.gate.reopen();
        }
    }

    /// Shows the value to every [`LiveSlot`], or hides it.
    pub fn offer(&self, index: usize, offered: bool) {
        self.slots[index].offered.store(offered, Ordering::Release);
    }

    pub fn close(&self, index: usize, why: Closed) {
        self.slots[index].gate.close(why);
    }

    /// Closes the slot and gives up its value, for the caller to drop where that is safe.
    #[must_use]
    pub fn release(&self, index: usize, why: Closed) -> Option<Value> {
        self.close(index, why);
        self.slots[index].value.write().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// `None` if the slot is empty or closed.
    pub fn get(&self, index: usize) -> Option<Value> {
        self.slots[index].read().ok()
    }

    pub fn live(self: &Arc<Self>, index: usize) -> LiveSlot {
        LiveSlot { slots: Arc::downgrade(self), index }
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.slots.iter().map(|slot| slot.spec.name)).finish()
    }
}

/// Follows one slot as its subsystem comes and goes. It keeps nothing alive.
#[derive(Clone, Debug)]
pub struct LiveSlot {
    slots: Weak<Slots>,
    index: usize,
}

impl LiveSlot {
    /// The value, while its subsystem runs.
    pub fn get(&self) -> Option<Value> {
        let slots = self.slots.upgrade()?;
        let slot = &slots.slots[self.index];
        slot.offered.load(Ordering::Acquire).then(|| slot.read().ok())?
    }
}
