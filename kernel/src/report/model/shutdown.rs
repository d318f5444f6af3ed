//! The figures of a shutdown.

use kernel_core::Phase;

use super::critical::{CriticalPath, cover, length};
use super::timeline::{Timeline, ready_position, shutdown_position};
use super::timing::PhaseTiming;
use crate::error::Stage;
use crate::event::{Event, EventKind, ShutdownReason};

/// The steps in which a subsystem is torn down.
pub(crate) const TEARDOWN: [Stage; 3] = [Stage::Drain, Stage::Stop, Stage::Discard];

/// What happened in a shutdown, or in the rollback of a boot.
///
/// `Display` prints a plain waterfall. With the `json` feature it is `Serialize`, in the form of
/// `to_json`.
#[derive(Clone, Debug)]
pub struct ShutdownReport {
    pub(crate) timeline: Timeline,
    pub(crate) reason: ShutdownReason,
    pub(crate) finished: bool,
}

impl ShutdownReport {
    /// What first asked for the shutdown.
    pub fn reason(&self) -> ShutdownReason {
        self.reason
    }

    /// Whether the shutdown had ended when this report was made.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// The phases and hooks, and the critical path. Its failures and blocked tasks also cover the
    /// time since the kernel became ready, so a task that caused the shutdown is among them.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// `None` if `events` hold no plan, or no shutdown.
    pub(crate) fn from_events(events: &[Event]) -> Option<Self> {
        let began = shutdown_position(events);
        let Event { at, kind: EventKind::ShutdownBegan { reason } } = *events.get(began)? else {
            return None;
        };
        let finished = events.iter().find(|event| matches!(event.kind, EventKind::Finished { .. }));
        let mut timeline = Timeline::new(events, at, finished.or(events.last())?.at)?;
        timeline.add_hooks(events, |position, stage| position > began && TEARDOWN.contains(&stage));

        let since_boot = &events[ready_position(events).unwrap_or(began)..];
        timeline.add_blocked(since_boot);
        timeline.failures.extend(since_boot.iter().filter_map(|event| match &event.kind {
            EventKind::Failed { failure, .. } if failure.stage > Stage::Start => {
                Some(failure.clone())
            }
            _ => None,
        }));

        let nodes = timeline.plan.nodes();
        let busy = nodes.iter().map(|node| {
            let hooks = TEARDOWN.iter().filter_map(|&s| timeline.hook(node.descriptor.name, s));
            cover(hooks.map(|hook| hook.began..hook.ended())).filter(|_| node.runs())
        });
        let busy: Vec<_> = busy.collect();
        let phases = Phase::ALL.iter().rev().filter_map(|&phase| {
            let members =
                nodes.iter().zip(&busy).filter(|(node, _)| node.descriptor.phase == phase);
            let span = cover(members.filter_map(|(_, span)| span.clone()))?;
            Some(PhaseTiming {
                phase,
                began: span.start,
                elapsed: length(&span),
                rounds: Vec::new(),
            })
        });
        timeline.phases = phases.collect();
        // Stopping follows the same edges backwards, so the same chain is the longest.
        timeline.critical = CriticalPath::find(&timeline.plan, &busy);
        timeline.critical.names.reverse();
        Some(Self { timeline, reason, finished: finished.is_some() })
    }
}
