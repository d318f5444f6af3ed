//! The figures of a boot and of a shutdown, worked out from the events.

mod boot;
mod critical;
mod recovery;
mod short;
mod shutdown;
mod timeline;
mod timing;

pub use boot::{BootOutcome, BootReport, Removed, Wait};
pub(crate) use critical::{cover, length};
pub use recovery::{Leak, Outage, Retry};
pub(crate) use short::Short;
pub use shutdown::ShutdownReport;
pub(crate) use shutdown::TEARDOWN;
pub use timeline::Timeline;
pub use timing::{Blocked, HookTiming, PhaseTiming, RoundTiming};
