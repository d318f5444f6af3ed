//! The events that a kernel keeps, in bounded memory however long it runs.

use std::collections::VecDeque;

use crate::event::{Event, EventKind};

/// How many of the events that can repeat without end are kept.
const RECURRING_KEPT: usize = 1024;
/// How many retries of each constructor stay among the steps of the boot, for its report.
const BOOT_RETRIES_KEPT: u32 = 32;

#[derive(Default)]
pub(super) struct History {
    /// The steps of the boot and the shutdown, whose number the plan bounds.
    steps: Vec<Event>,
    /// Each with the number of steps before it.
    recurring: VecDeque<(usize, Event)>,
    /// Between the boot and the shutdown, where a hook belongs to a restart.
    pub(super) steady: bool,
    /// Each attempt of a constructor may add its checks anew.
    retried: bool,
    /// For a rehearsal, which is short and judges every event.
    pub(super) keeps_everything: bool,
}

impl History {
    /// Returns the event that made room for this one.
    pub(super) fn keep(&mut self, event: Event) -> Option<Event> {
        self.retried |= matches!(event.kind, EventKind::Retrying { .. });
        self.steady &= !matches!(event.kind, EventKind::ShutdownBegan { .. });
        if self.keeps_everything || !self.recurs(&event.kind) {
            self.steps.push(event);
            return None;
        }
        self.recurring.push_back((self.steps.len(), event));
        let full = self.recurring.len() > RECURRING_KEPT;
        full.then(|| self.recurring.pop_front()).flatten().map(|(_, event)| event)
    }

    fn recurs(&self, kind: &EventKind) -> bool {
        match kind {
            EventKind::HookSlow { .. }
            | EventKind::ConfigWarning { .. }
            | EventKind::TaskRestarting { .. }
            | EventKind::TaskChanged { .. }
            | EventKind::TaskOverdue { .. }
            | EventKind::TaskBlocked { .. }
            | EventKind::CheckChanged { .. }
            | EventKind::Reloaded { .. }
            | EventKind::ReloadFailed { .. }
            | EventKind::Degraded { .. } => true,
            EventKind::Retrying { attempt, .. } => self.steady || *attempt > BOOT_RETRIES_KEPT,
            EventKind::Ready | EventKind::Finished { .. } => false,
            EventKind::Failed { failure, fatal } => {
                !fatal && (self.steady || failure.task.is_some())
            }
            EventKind::CheckAdded { .. } => self.steady || self.retried,
            _ => self.steady,
        }
    }

    pub(super) fn events(&self) -> Vec<Event> {
        let mut events = Vec::with_capacity(self.steps.len() + self.recurring.len());
        let mut copied = 0;
        for (steps_before, event) in &self.recurring {
            events.extend_from_slice(&self.steps[copied..*steps_before]);
            events.push(event.clone());
            copied = *steps_before;
        }
        events.extend_from_slice(&self.steps[copied..]);
        events
    }
}

impl Drop for History {
    fn drop(&mut self) {
        let recurring = self.recurring.drain(..).map(|(_, event)| event);
        self.steps.drain(..).chain(recurring).for_each(Event::discard);
    }
}
