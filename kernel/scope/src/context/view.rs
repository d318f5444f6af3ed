//! Which of a kernel's contexts each subsystem sees.

use std::any::TypeId;
use std::sync::{Arc, OnceLock};
use std::{fmt, iter};

use super::error::Reason;
use super::gate::Gate;
use super::pins::{Pins, Value};
use super::slots::Slots;

/// Whose code is reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Viewer {
    All,
    /// An `initialize` hook, which follows `depends_on` only.
    Initializing(usize),
    /// Any later hook, which follows `depends_on` and `wants`.
    Hook(usize),
    /// A task, which sees what those hooks do.
    Task(usize),
}

impl Viewer {
    pub fn subsystem(self) -> Option<usize> {
        match self {
            Self::All => None,
            Self::Initializing(own) | Self::Hook(own) | Self::Task(own) => Some(own),
        }
    }
}

/// A value that was looked up.
pub(super) enum Found<'a> {
    /// It lives as long as its lender, and may be handed out for as long as the gate is open.
    Lent(&'a Value, &'a Gate),
    /// For this read only.
    Counted(Value),
}

pub(super) struct View {
    slots: Arc<Slots>,
    viewer: Viewer,
    /// Around a key's slots, the kernel's: where a type that these do not have is looked for.
    outer: Option<Arc<View>>,
    /// What has been lent, since a slot lets go of its value when its subsystem stops.
    pins: Pins,
    /// Computed on the first read past a direct edge. For every view up front, it would be
    /// quadratic in the length of a chain.
    reachable: OnceLock<BitSet>,
}

impl View {
    pub(super) fn new(slots: Arc<Slots>, viewer: Viewer, outer: Option<Arc<View>>) -> Self {
        Self { slots, viewer, outer, pins: Pins::default(), reachable: OnceLock::new() }
    }

    /// Who reads through this view, if it is one of `slots`.
    pub(super) fn viewer_of(&self, slots: &Arc<Slots>) -> Option<Viewer> {
        let own = Arc::ptr_eq(&self.slots, slots).then_some(self.viewer);
        own.or_else(|| self.outer.as_ref()?.viewer_of(slots))
    }

    /// Whether its own slots have the type.
    pub(super) fn has(&self, key: TypeId) -> bool {
        self.slots.last_of_type.contains_key(&key)
    }

    /// A key's view with `outer` around it. A kernel's has nothing around it, and gives `None`.
    pub(super) fn moved_into(&self, outer: &Arc<View>) -> Option<Self> {
        self.outer.as_ref().map(|_| Self::new(self.slots.clone(), self.viewer, Some(outer.clone())))
    }

    pub(super) fn find(&self, key: TypeId) -> Result<Found<'_>, Reason> {
        let slots = &self.slots.slots;
        let Some(&last) = self.slots.last_of_type.get(&key) else {
            return self.outer.as_ref().ok_or(Reason::NotSelected)?.find(key);
        };
        let mut candidates = iter::successors(Some(last), |&index| slots[index].previous_of_type);
        let Some(own) = self.viewer.subsystem() else {
            let open = candidates.find_map(|index| self.read(index).ok());
            return open.map_or_else(|| self.read(last), Ok);
        };
        if slots[own].spec.context == key {
            return self.read(own);
        }
        let started = self.viewer != Viewer::Initializing(own);
        match candidates.find(|&index| self.sees(own, started, index)) {
            Some(index) => self.read(index),
            None if !started && self.reach(own, true).contains(last) => Err(Reason::NotStarted),
            None => Err(Reason::Undeclared),
        }
    }

    fn read(&self, index: usize) -> Result<Found<'_>, Reason> {
        let slot = &self.slots.slots[index];
        if slot.spec.reclaimed {
            return slot.read().map(Found::Counted);
        }
        slot.gate.check()?;
        Ok(Found::Lent(self.pins.get_or_load(index, || slot.read())?, &slot.gate))
    }

    fn sees(&self, own: usize, started: bool, index: usize) -> bool {
        let direct = || self.edges(own, started).any(|next| next == index);
        self.slots.slots[index].spec.public
            || (self.reachable.get().is_none() && direct())
            || self.reachable.get_or_init(|| self.reach(own, started)).contains(index)
    }

    fn edges(&self, from: usize, follow_wants: bool) -> impl Iterator<Item = usize> {
        let spec = &self.slots.slots[from].spec;
        let wants = if follow_wants { &spec.wants[..] } else { &[] };
        spec.depends_on.iter().chain(wants).copied()
    }

    fn reach(&self, from: usize, follow_wants: bool) -> BitSet {
        let mut seen = BitSet::new(self.slots.slots.len());
        let mut stack = vec![from];
        while let Some(index) = stack.pop() {
            stack.extend(self.edges(index, follow_wants).filter(|&next| seen.insert(next)));
        }
        seen
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.viewer.subsystem() {
            None => f.write_str("every context"),
            Some(own) => write!(f, "as seen by {}", self.slots.slots[own].spec.name),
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
