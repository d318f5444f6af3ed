//! The contexts of one kernel, and which of them each subsystem sees.

use std::any::TypeId;
use std::collections::HashMap;
use std::hash::BuildHasherDefault;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, iter};

use super::bindings::Value;
use super::current::TypeHasher;
use super::{Bindings, Reason};

/// One node of the plan. Edges are indices of other slots.
#[derive(Debug)]
pub(crate) struct SlotSpec {
    pub(crate) context: TypeId,
    pub(crate) name: &'static str,
    /// Visible without an edge: a config or an input.
    pub(crate) public: bool,
    pub(crate) depends_on: Vec<usize>,
    pub(crate) wants: Vec<usize>,
}

/// Why a slot is no longer handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Closed {
    Failed = 1,
    Stopped,
    Disabled,
}

/// Whose code is reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Viewer {
    All,
    /// Follows `depends_on` only.
    Initializing(usize),
    /// Follows `depends_on` and `wants`.
    Started(usize),
}

/// Open, or closed for good. It guards no data, so relaxed ordering is enough.
pub(super) struct Gate(AtomicU8);

impl Gate {
    const OPEN: u8 = 0;

    pub(super) const fn open() -> Self {
        Self(AtomicU8::new(Self::OPEN))
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.0.load(Ordering::Relaxed) == Self::OPEN
    }

    fn close(&self, why: Closed) {
        // The first reason stands: a failed subsystem is torn down too, and remains "failed".
        let _ =
            self.0.compare_exchange(Self::OPEN, why as u8, Ordering::Relaxed, Ordering::Relaxed);
    }

    fn check(&self) -> Result<(), Reason> {
        match self.0.load(Ordering::Relaxed) {
            Self::OPEN => Ok(()),
            why if why == Closed::Failed as u8 => Err(Reason::Failed),
            why if why == Closed::Stopped as u8 => Err(Reason::Stopped),
            _ => Err(Reason::Disabled),
        }
    }
}

struct Slot {
    spec: SlotSpec,
    /// Kept after the gate closes, because readers borrow it without a lock or a count.
    value: OnceLock<Value>,
    gate: Gate,
    /// The previous slot with the same context type.
    twin: Option<usize>,
}

impl Slot {
    fn read(&self) -> Result<(&Value, &Gate), Reason> {
        self.gate.check()?;
        Ok((self.value.get().ok_or(Reason::NotInitialized)?, &self.gate))
    }
}

/// One write-once slot for each node of a plan.
pub(crate) struct Slots {
    slots: Box<[Slot]>,
    last_of_type: HashMap<TypeId, usize, BuildHasherDefault<TypeHasher>>,
}

impl Slots {
    pub(crate) fn new(specs: Vec<SlotSpec>) -> Arc<Self> {
        let mut last_of_type = HashMap::with_capacity_and_hasher(specs.len(), Default::default());
        let slots = specs.into_iter().enumerate().map(|(index, spec)| {
            let twin = last_of_type.insert(spec.context, index);
            Slot { spec, value: OnceLock::new(), gate: Gate::open(), twin }
        });
        Arc::new(Self { slots: slots.collect(), last_of_type })
    }

    /// # Panics
    /// If the slot is already filled, or is for another type.
    pub(crate) fn fill(&self, index: usize, value: Value) {
        let Slot { spec, value: cell, .. } = &self.slots[index];
        assert!(
            (*value).type_id() == spec.context,
            "`{}` got a context of another type",
            spec.name
        );
        assert!(cell.set(value).is_ok(), "`{}` got its context twice", spec.name);
    }

    pub(crate) fn close(&self, index: usize, why: Closed) {
        self.slots[index].gate.close(why);
    }

    /// `None` if the slot is unfilled or closed.
    pub(crate) fn get(&self, index: usize) -> Option<&Value> {
        self.slots[index].read().ok().map(|(value, _)| value)
    }

    /// Bindings that hold what `viewer` may see, now and as slots are filled and closed.
    pub(crate) fn view(self: &Arc<Self>, viewer: Viewer) -> Bindings {
        Bindings::of_view(View { slots: self.clone(), viewer, reachable: OnceLock::new() })
    }

    fn edges(&self, from: usize, follow_wants: bool) -> impl Iterator<Item = usize> {
        let spec = &self.slots[from].spec;
        let wants = if follow_wants { &spec.wants[..] } else { &[] };
        spec.depends_on.iter().chain(wants).copied()
    }

    fn reachable(&self, from: usize, follow_wants: bool) -> BitSet {
        let mut seen = BitSet::new(self.slots.len());
        let mut stack = vec![from];
        while let Some(index) = stack.pop() {
            stack.extend(self.edges(index, follow_wants).filter(|&next| seen.insert(next)));
        }
        seen
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.slots.iter().map(|slot| slot.spec.name)).finish()
    }
}

pub(super) struct View {
    slots: Arc<Slots>,
    viewer: Viewer,
    /// Computed on the first read past a direct edge. For every view up front, it would be
    /// quadratic in the length of a chain.
    reachable: OnceLock<BitSet>,
}

impl View {
    pub(super) fn has(&self, key: TypeId) -> bool {
        self.slots.last_of_type.contains_key(&key)
    }

    pub(super) fn find(&self, key: TypeId) -> Result<(&Value, &Gate), Reason> {
        let slots = &self.slots.slots;
        let last = *self.slots.last_of_type.get(&key).ok_or(Reason::NotSelected)?;
        let mut candidates = iter::successors(Some(last), |&index| slots[index].twin);
        let (own, started) = match self.viewer {
            Viewer::All => {
                let open = candidates.find_map(|index| slots[index].read().ok());
                return open.map_or_else(|| slots[last].read(), Ok);
            }
            Viewer::Initializing(own) => (own, false),
            Viewer::Started(own) => (own, true),
        };
        if slots[own].spec.context == key {
            return slots[own].read();
        }
        match candidates.find(|&index| self.sees(own, started, index)) {
            Some(index) => slots[index].read(),
            None if !started && self.slots.reachable(own, true).contains(last) => {
                Err(Reason::NotStarted)
            }
            None => Err(Reason::Undeclared),
        }
    }

    fn sees(&self, own: usize, started: bool, index: usize) -> bool {
        let direct = || self.slots.edges(own, started).any(|next| next == index);
        self.slots.slots[index].spec.public
            || (self.reachable.get().is_none() && direct())
            || self.reachable.get_or_init(|| self.slots.reachable(own, started)).contains(index)
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.viewer {
            Viewer::All => f.write_str("every context"),
            Viewer::Initializing(own) | Viewer::Started(own) => {
                write!(f, "as seen by {}", self.slots.slots[own].spec.name)
            }
        }
    }
}

struct BitSet(Box<[u64]>);

impl BitSet {
    fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)].into())
    }

    fn contains(&self, index: usize) -> bool {
        self.0[index / 64] & (1 << (index % 64)) != 0
    }

    /// Returns whether `index` is new.
    fn insert(&mut self, index: usize) -> bool {
        let new = !self.contains(index);
        self.0[index / 64] |= 1 << (index % 64);
        new
    }
}
