//! The vocabulary and pure logic of `kernel`: phases, descriptors, wiring traits and the plan.
//!
//! Depend on `kernel`, which re-exports what an application needs. This crate has no stable API
//! of its own.

mod descriptor;
mod phase;
mod plan;

pub use descriptor::{Descriptor, Group, Kind, NodeRef, Registration, registered};
pub use inventory;
pub use phase::Phase;
pub use plan::{LeftOut, OneLine, Plan, PlanError, PlanNode, PlannedSubsystem, Selection, Target};
