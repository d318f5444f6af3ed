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
    /// Those of keys, apart, so that they push none of the kernel's own out.
    of_keys: VecDeque<(usize, Event)>,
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
        if event.key.is_some() && !self.keeps_everything {
            return push(&mut self.of_keys, self.steps.len(), event);
        }
        self.retried |= matches!(event.kind, EventKind::Retrying { .. });
        self.steady &= !matches!(event.kind, EventKind::ShutdownBegan { .. });
        if self.keeps_everything || !self.recurs(&event.kind) {
            self.steps.push(event);
            return None;
        }
        push(&mut self.recurring, self.steps.len(), event)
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
        let mut between: Vec<_> = self.recurring.iter().chain(&self.of_keys).collect();
        between.sort_by_key(|(steps_before, event)| (*steps_before, event.at));
        for (steps_before, event) in between {
            events.extend_from_slice(&self.steps[copied..*steps_before]);
            events.push(event.clone());
            copied = *steps_before;
        }
        events.extend_from_slice(&self.steps[copied..]);
        events
    }
}

fn push(latest: &mut VecDeque<(usize, Event)>, steps_before: usize, event: Event) -> Option<Event> {
    let oldest = (latest.len() == RECURRING_KEPT).then(|| latest.pop_front()).flatten();
    latest.push_back((steps_before, event));
    oldest.map(|(_, event)| event)
}

impl Drop for History {
    fn drop(&mut self) {
        let recurring =
            self.recurring.drain(..).chain(self.of_keys.drain(..)).map(|(_, event)| event);
        self.steps.drain(..).chain(recurring).for_each(Event::discard);
    }
}
