//! What came of one case.

use super::Case;
use crate::KernelError;
use crate::event::{Event, EventKind, Removal};

/// What came of one [`Case`], once its kernel had ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(super) case: Case,
    pub(super) came_up: bool,
    pub(super) error: Option<KernelError>,
    pub(super) events: Vec<Event>,
    pub(super) problems: Vec<String>,
}

impl Outcome {
    /// The case.
    pub fn case(&self) -> &Case {
        &self.case
    }

    /// Whether the boot completed, degraded or not.
    pub fn came_up(&self) -> bool {
        self.came_up
    }

    /// The subsystems that the kernel went on without, because they or a dependency failed.
    pub fn removed(&self) -> Vec<&'static str> {
        let removed = self.events.iter().filter_map(|event| match event.kind() {
            EventKind::Removed {
                subsystem,
                reason: Removal::Failed(_) | Removal::DependencyFailed(_),
            } => Some(*subsystem),
            _ => None,
        });
        removed.collect()
    }

    /// The error of the boot, or else of the shutdown. In most cases one is expected.
    pub fn error(&self) -> Option<&KernelError> {
        self.error.as_ref()
    }

    /// Everything that happened.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// What the rehearsal found wrong. Empty if the case passed.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }
}
