//! Where the time of a boot and of a shutdown went, and the plan in forms that tools can read.
//!
//! Reports are built from the event stream alone, so a failed boot has one too. Get them from
//! `Handle::boot_report` and `Handle::shutdown_report`. Names and error texts are escaped in every
//! form: they cannot become markup or steer a terminal.
//!
#![doc = include_str!("details.md")]

mod model;
mod render;

pub use model::{
    Blocked, BootOutcome, BootReport, HookTiming, Leak, Outage, PhaseTiming, Removed, Retry,
    RoundTiming, ShutdownReport, Timeline, Wait,
};
pub use render::PlanReport;
#[cfg(feature = "cli")]
pub(crate) use render::{Layout, Waterfall};
