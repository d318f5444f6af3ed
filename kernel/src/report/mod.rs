//! Where the time of a boot and of a shutdown went, and the plan in forms that tools can read.
//!
//! Reports are built from the event stream alone, so a failed boot has one too. Get them from
//! `Handle::boot_report` and `Handle::shutdown_report`. Names and error texts are escaped in every
//! form: they cannot become markup or steer a terminal.

mod boot;
mod critical;
mod graph;
mod html;
#[cfg(feature = "json")]
mod json;
mod markup;
mod plan;
#[cfg(any(feature = "cli", feature = "metrics"))]
mod recorder;
mod sheet;
mod shutdown;
mod timeline;
mod timing;
#[cfg(feature = "json")]
mod trace;
mod waterfall;

pub use boot::{BootOutcome, BootReport, Removed, Wait};
pub use plan::PlanReport;
#[cfg(any(feature = "cli", feature = "metrics"))]
pub(crate) use recorder::{Completed, Recorder};
#[cfg(feature = "cli")]
pub(crate) use sheet::Sheet;
pub use shutdown::ShutdownReport;
pub use timeline::Timeline;
pub use timing::{Blocked, HookTiming, PhaseTiming, RoundTiming};
#[cfg(feature = "cli")]
pub(crate) use waterfall::Waterfall;
