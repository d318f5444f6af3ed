//! A kernel's reports, made on demand from its events.

use super::handle::Handle;
use crate::report::{BootReport, ShutdownReport};

impl Handle {
    /// Where the boot's time went, so far. `None` before the boot, or if no plan could be made.
    ///
    /// To have the report of a boot that fails, take the handle from
    /// [`Builder::handle`](crate::Builder::handle) first.
    pub fn boot_report(&self) -> Option<BootReport> {
        BootReport::from_events(&self.events())
    }

    /// Where the time of the shutdown or rollback went, so far. `None` until one has begun. A boot
    /// that fails in its plan or its config has none.
    pub fn shutdown_report(&self) -> Option<ShutdownReport> {
        ShutdownReport::from_events(&self.events())
    }
}
