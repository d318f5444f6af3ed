//! The figures of a shutdown.

use std::collections::HashMap;

use kernel_core::Phase;

use super::critical::{CriticalPath, cover, length};
use super::recovery::{Leak, Outage};
use super::timeline::{Timeline, ready_position, shutdown_position};
use super::timing::{HookTiming, PhaseTiming};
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

    /// The phases and hooks, and the critical path. Its failures, blocked tasks, outages and leaks
    /// also cover the time since the kernel became ready, so what caused the shutdown is among them.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// `None` if `events` hold no plan, or no shutdown.
    pub(crate) fn from_events(events: &[Event]) -> Option<Self> {
        let began = shutdown_position(events);
        let Event { at, kind: EventKind::ShutdownBegan { reason }, .. } = *events.get(began)?
        else {
            return None;
        };
        let finished = events.iter().find(|event| matches!(event.kind, EventKind::Finished { .. }));
        let mut timeline = Timeline::new(events, at, finished.or(events.last())?.at)?;
        let in_flight = hooks_in_flight(&events[..began]);
        timeline.add_hooks(events, |position, stage| {
            TEARDOWN.contains(&stage) && (position > began || in_flight.contains(&position))
        });

        let ready = ready_position(events);
        let boot_end = ready.unwrap_or(began).min(began);
        let since_boot = &events[boot_end..];
        timeline.outages = Outage::find(&events[boot_end..began], at);
        timeline.leaks = Leak::find(since_boot);
        timeline.add_blocked(since_boot);
        timeline.failures.extend(since_boot.iter().filter_map(|event| match &event.kind {
            EventKind::Failed { failure, .. }
                if ready.is_some() || failure.stage > Stage::Start =>
            {
                Some(failure.clone())
            }
            _ => None,
        }));

        let nodes = timeline.plan.nodes();
        let busy = nodes.iter().map(|node| {
            let hooks = TEARDOWN.iter().filter_map(|&s| timeline.hook(node.descriptor.name, s));
            cover(hooks.map(HookTiming::span)).filter(|_| node.runs())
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

/// The positions at which the hooks began that `events` do not end.
fn hooks_in_flight(events: &[Event]) -> Vec<usize> {
    let mut running = HashMap::new();
    for (position, event) in events.iter().enumerate() {
        match event.kind {
            EventKind::HookBegan { subsystem, stage } => {
                running.insert((subsystem, stage), position)
            }
            EventKind::HookEnded { subsystem, stage, .. } => running.remove(&(subsystem, stage)),
            _ => None,
        };
    }
    running.into_values().collect()
}
