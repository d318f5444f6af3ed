//! The vocabulary and pure logic of `kernel`: descriptors, wiring traits, the plan and the state
//! machine.
//!
//! Depend on `kernel`, which re-exports what an application needs. This crate has no stable API
//! of its own.

#[cfg(feature = "cron")]
pub mod calendar;
mod checks;
mod dependency;
mod descriptor;
mod function;
mod key;
pub mod machine;
mod nearest;
mod phase;
mod plan;
mod policy;
mod provide;
mod search;
mod share;
mod wiring;

pub use checks::{
    Edges, FAULTY, NoObjection, Provision, Site, Uninjected, check_member, refuse, require, verify,
};
pub use dependency::{Dependency, Of, Own, Shared, Taken};
pub use descriptor::{Descriptor, Edge, Group, Kind, NodeRef, When, registered};
pub use function::{ChooseWithFrom, Fallible, Marker, Same};
pub use inventory;
pub use key::{Key, PerKey};
pub use nearest::{fold, nearest};
pub use phase::Phase;
pub use plan::{LeftOut, OneLine, Plan, PlanError, PlanNode, PlannedSubsystem, Selection, Target};
pub use policy::{FailurePolicy, Schedule};
pub use provide::{
    Anything, ContextIf, DependsOn, Field, Follows, Has, Listed, Lookup, NoDerive, Providable,
    Providers, Provides, Route, Via,
};
pub use search::shortest_cycle;
pub use share::{
    AnyValue, Builds, Concrete, Dynamic, Implementation, Implements, Injectable, Interface,
    SharedSubsystem, cast, downcast,
};
pub use wiring::{
    Collects, Contributes, Declared, DependencyOf, Input, NoProviders, Node, Optional, Replacement,
    Subsystem, WantedBy, Wants, WantsInStart,
};
