//! A kernel's reports, made on demand from its events.

use super::handle::Handle;
use crate::report::{BootReport, ShutdownReport};

impl Handle {
    /// A report is about the kernel, in which all the keys of one type are one subsystem.
    fn own_events(&self) -> Vec<crate::event::Event> {
        let mut events = self.events();
        events.retain(|event| event.key.is_none());
        events
    }

    /// Where the boot's time went, so far. `None` before the boot, or if no plan could be made.
    ///
    /// To have the report of a boot that fails, take the handle from
    /// [`Builder::handle`](crate::Builder::handle) first.
    pub fn boot_report(&self) -> Option<BootReport> {
        BootReport::from_events(&self.own_events())
    }

    /// Where the time of the shutdown or rollback went, so far. `None` until one has begun. A boot
    /// that fails in its plan or its config has none.
    pub fn shutdown_report(&self) -> Option<ShutdownReport> {
        ShutdownReport::from_events(&self.own_events())
    }

    /// The reports that `event` completes: the boot's at readiness, or at the end if that never
    /// came, and the shutdown's at the end.
    #[cfg(any(feature = "cli", feature = "metrics"))]
    pub(crate) fn reports_completed_by(
        &self,
        event: &crate::event::EventKind,
    ) -> (Option<BootReport>, Option<ShutdownReport>) {
        match event {
            crate::event::EventKind::Ready => (self.boot_report(), None),
            crate::event::EventKind::Finished { .. } => {
                let unfinished = self.boot_report().filter(|boot| boot.time_to_ready().is_none());
                (unfinished, self.shutdown_report())
            }
            _ => (None, None),
        }
    }
}
