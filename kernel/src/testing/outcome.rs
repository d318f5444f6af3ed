//! What came of one case.

use kernel_core::Plan;

use super::Case;
use crate::event::{DownReason, Event, EventKind, HookOutcome, Removal};
use crate::{FailurePolicy, KernelError, Stage};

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
        let (mut removed, mut failed) = (Vec::new(), Vec::new());
        for event in self.kernel_events() {
            let gone = match *event.kind() {
                EventKind::Removed {
                    subsystem,
                    reason: Removal::Failed(_) | Removal::DependencyFailed(_),
                } => subsystem,
                EventKind::Down { subsystem, reason: DownReason::Failed } => {
                    failed.push(subsystem);
                    subsystem
                }
                EventKind::Down { subsystem, reason: DownReason::Following(other) }
                    if failed.contains(&other) =>
                {
                    subsystem
                }
                _ => {
                    removed.retain(|&name| Some(name) != rebuilt(event));
                    continue;
                }
            };
            removed.extend((!removed.contains(&gone)).then_some(gone));
        }
        removed
    }

    /// The subsystems that were built again, in the order in which they came back.
    pub fn rebuilt(&self) -> Vec<&'static str> {
        self.kernel_events().filter_map(rebuilt).collect()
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

    /// Without those of keys.
    pub(super) fn kernel_events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| event.key().is_none())
    }

    pub(super) fn plan(&self) -> Option<(&Plan, FailurePolicy)> {
        self.events.iter().find_map(|event| match event.kind() {
            EventKind::Planned { plan, policy, .. } => Some((&**plan, *policy)),
            _ => None,
        })
    }

    /// The subsystems that exist for each key.
    pub(super) fn per_key(&self) -> Vec<&'static str> {
        let planned = self.plan().into_iter().flat_map(|(plan, _)| plan.subsystems());
        planned.flat_map(|set| set.per_key()).map(|member| member.name()).collect()
    }

    /// The subsystems that switched themselves off, and what went with them.
    pub(super) fn disabled(&self) -> impl Iterator<Item = &'static str> {
        self.events.iter().filter_map(|event| match event.kind() {
            EventKind::Removed {
                subsystem,
                reason: Removal::Disabled | Removal::DependencyDisabled(_),
            } => Some(*subsystem),
            _ => None,
        })
    }
}

fn rebuilt(event: &Event) -> Option<&'static str> {
    match *event.kind() {
        EventKind::HookEnded {
            subsystem,
            stage: Stage::Start,
            outcome: HookOutcome::Succeeded,
            generation: 2..,
            ..
        } => Some(subsystem),
        _ => None,
    }
}
