//! A subsystem's code with its type erased: what its descriptor points to.

use std::fmt;
use std::sync::Arc;

use kernel_core::Descriptor;

use super::env::HookEnv;
use crate::boot::state::epoch::Instance;
use crate::boot::state::graph::Graph;
use crate::boot::state::key::KeySet;
use crate::boot::{BoxFuture, Running};
use crate::context::Value;
use crate::{Restart, Result};

/// What a subsystem's descriptor points to.
pub struct SubsystemHooks(pub(crate) Form);

pub(crate) enum Form {
    Long(LongHooks),
    Constructed(ConstructedHooks),
}

pub(crate) struct LongHooks {
    pub(crate) initialize: fn(HookEnv) -> Running<Instance>,
    pub(crate) provide: fn(&Instance) -> Value,
    pub(crate) start: fn(&mut Instance, HookEnv) -> BoxFuture<'_, Result<()>>,
    pub(crate) stop: fn(Instance, HookEnv) -> Running,
    pub(crate) discard: fn(Instance, HookEnv) -> Running,
}

pub(crate) struct ConstructedHooks {
    /// Calls the constructor, fills the slot, and carries out the marks.
    pub(crate) construct: fn(HookEnv) -> Running,
    pub(crate) stop: fn(Value) -> Running,
    pub(crate) stop_takes: StopTakes,
    pub(crate) needs_drop: bool,
    pub(crate) type_name: fn() -> &'static str,
    /// Its `retry` and its `restart`.
    pub(crate) rules: fn() -> (Option<Restart>, Option<Restart>),
    /// For a key set, makes its table from the kernel and its own plan index.
    pub(crate) key_set: Option<NewKeySet>,
}

pub(crate) type NewKeySet = fn(&Arc<Graph>, usize, &Supplied) -> Arc<dyn KeySet>;
/// The values that the builder was given.
pub(crate) type Supplied = [(&'static Descriptor, Value)];

/// How a `#[stop]` takes its subsystem.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StopTakes {
    /// There is no `#[stop]`.
    Nothing,
    Clone,
    Ownership,
}

impl Form {
    pub(crate) fn of(subsystem: &Descriptor) -> &'static Self {
        let hooks = (subsystem.hooks)().downcast_ref::<SubsystemHooks>();
        &hooks.expect("a subsystem's descriptor holds its hooks").0
    }
}

impl fmt::Debug for SubsystemHooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubsystemHooks").finish_non_exhaustive()
    }
}
