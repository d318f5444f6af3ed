//! The figures of a boot.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use super::critical::CriticalPath;
use super::recovery::{Leak, Outage};
use super::timeline::{Timeline, ready_position, shutdown_position};
use super::timing::{HookTiming, PhaseTiming, RoundTiming};
use crate::error::Stage;
use crate::event::{Event, EventKind, Removal, ShutdownReason};

/// What happened between the plan and readiness, or the failure that came in its place.
///
/// `Display` prints a plain waterfall. With the `json` feature it is `Serialize`, in the form of
/// `to_json`. The rollback of a failed boot is in the [`ShutdownReport`](crate::report::ShutdownReport).
#[derive(Clone, Debug)]
pub struct BootReport {
    pub(crate) timeline: Timeline,
    pub(crate) outcome: BootOutcome,
    /// Why it failed, if no subsystem did.
    pub(crate) error: Option<String>,
    pub(crate) config_time: Option<Duration>,
    pub(crate) waits: Vec<Wait>,
    pub(crate) removed: Vec<Removed>,
    active: usize,
}

/// How far a boot came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BootOutcome {
    /// It is still going.
    Booting,
    /// The kernel became ready.
    Ready,
    /// A config or a subsystem failed.
    Failed,
    /// A shutdown was requested first.
    Interrupted,
}

impl fmt::Display for BootOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            BootOutcome::Booting => "booting",
            BootOutcome::Ready => "ready",
            BootOutcome::Failed => "failed",
            BootOutcome::Interrupted => "interrupted",
        })
    }
}

/// How long a subsystem was held back although its own dependencies had started.
#[derive(Clone, Debug)]
pub struct Wait {
    pub(crate) subsystem: &'static str,
    pub(crate) for_phase: Duration,
    pub(crate) for_round: Duration,
}

impl Wait {
    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// The wait for earlier phases to end. Only an earlier `phase` shortens it.
    pub fn for_phase(&self) -> Duration {
        self.for_phase
    }

    /// The wait, within its phase, for earlier rounds to end. Outside Foundation, the eager
    /// schedule removes it.
    pub fn for_round(&self) -> Duration {
        self.for_round
    }
}

/// A subsystem that was in the plan and does not run.
#[derive(Clone, Debug)]
pub struct Removed {
    pub(crate) subsystem: &'static str,
    pub(crate) reason: Removal,
    pub(crate) at: Duration,
}

impl Removed {
    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// Why it does not run.
    pub fn reason(&self) -> &Removal {
        &self.reason
    }

    /// The kind of reason, for machines.
    #[cfg(any(feature = "json", feature = "metrics"))]
    pub(crate) fn code(&self) -> &'static str {
        match self.reason {
            Removal::Failed(_) => "failed",
            Removal::Disabled => "disabled",
            Removal::DependencyFailed(_) => "dependency_failed",
            Removal::DependencyDisabled(_) => "dependency_disabled",
        }
    }
}

impl BootReport {
    /// How far the boot came.
    pub fn outcome(&self) -> BootOutcome {
        self.outcome
    }

    /// The time from the beginning of the boot to readiness, if that came.
    pub fn time_to_ready(&self) -> Option<Duration> {
        (self.outcome == BootOutcome::Ready).then_some(self.timeline.elapsed)
    }

    /// The number of subsystems running when the kernel became ready, or zero if it did not.
    /// Replaced subsystems do not count.
    pub fn active(&self) -> usize {
        self.active
    }

    /// The phases, rounds and hooks, the failures and the critical path.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// The time at barriers of each subsystem whose `start` began, in plan order.
    pub fn waits(&self) -> &[Wait] {
        &self.waits
    }

    /// What failed or switched itself off, and what went with it, in order. What `without` left
    /// out was never in the plan: see [`Plan::left_out`](crate::Plan::left_out).
    pub fn removed(&self) -> &[Removed] {
        &self.removed
    }

    /// `None` if `events` hold no plan.
    pub(crate) fn from_events(events: &[Event]) -> Option<Self> {
        let shutdown = shutdown_position(events);
        let ready = ready_position(events);
        let end = ready.unwrap_or(shutdown);
        let mut timeline =
            Timeline::new(events, Duration::ZERO, events.get(end).or(events.last())?.at)?;
        // A hook in flight at a shutdown request ends after it, and is still part of the boot.
        let belongs = |position: usize, stage: Stage| {
            position < end || (ready.is_none() && stage <= Stage::Start)
        };
        timeline.add_hooks(events, belongs);
        timeline.add_blocked(&events[..shutdown]);
        timeline.outages = Outage::find(&events[..end], timeline.elapsed);
        timeline.leaks = Leak::find(&events[..end]);
        timeline.phases = phases(events, timeline.elapsed);

        let mut removed = Vec::new();
        let mut config_time = None;
        let mut error = None;
        let mut outcome = BootOutcome::Booting;
        for (position, event) in events.iter().enumerate() {
            match &event.kind {
                EventKind::ConfigResolved => config_time = Some(event.at),
                EventKind::Removed { subsystem, reason } if belongs(position, Stage::Start) => {
                    removed.push(Removed { subsystem, reason: reason.clone(), at: event.at });
                }
                EventKind::Failed { failure, fatal } if belongs(position, failure.stage) => {
                    timeline.failures.push(failure.clone());
                    if *fatal {
                        outcome = BootOutcome::Failed;
                    }
                }
                EventKind::ShutdownBegan { reason } if outcome == BootOutcome::Booting => {
                    let failed = *reason == ShutdownReason::Failed;
                    outcome = if failed { BootOutcome::Failed } else { BootOutcome::Interrupted };
                }
                EventKind::Finished { error: text } => {
                    error.clone_from(text);
                    if outcome == BootOutcome::Booting {
                        let failed = error.is_some();
                        outcome =
                            if failed { BootOutcome::Failed } else { BootOutcome::Interrupted };
                    }
                }
                _ => {}
            }
        }
        let outcome = if ready.is_some() { BootOutcome::Ready } else { outcome };
        let error =
            error.filter(|_| outcome == BootOutcome::Failed && timeline.failures.is_empty());

        // A later generation has no place in the phases and rounds.
        let starts: Vec<Option<&HookTiming>> = (timeline.plan.nodes().iter())
            .map(|node| timeline.hook(node.descriptor.name, Stage::Start).filter(|_| node.runs()))
            .map(|start| start.filter(|start| start.generation == 1))
            .collect();
        let active = if ready.is_some() { active(&timeline, &removed) } else { 0 };
        let waits = waits(&timeline, &starts, &removed);
        let busy: Vec<_> =
            starts.iter().map(|start| start.map(|s| timeline.turn_began(s)..s.ended())).collect();
        timeline.critical = CriticalPath::find(&timeline.plan, &busy);
        Some(Self { timeline, outcome, error, config_time, waits, removed, active })
    }
}

fn active(timeline: &Timeline, removed: &[Removed]) -> usize {
    let started = timeline.hooks.iter().filter(|h| h.stage == Stage::Start && h.succeeded());
    let mut running: HashSet<_> = started.map(HookTiming::subsystem).collect();
    let down = timeline.outages.iter().filter(|outage| outage.back_as().is_none());
    for name in down.map(Outage::subsystem).chain(removed.iter().map(Removed::subsystem)) {
        running.remove(name);
    }
    running.len()
}

/// A phase or round with no closing event lasts until `end`.
fn phases(events: &[Event], end: Duration) -> Vec<PhaseTiming> {
    let mut phases: Vec<PhaseTiming> = Vec::new();
    for Event { at, kind, .. } in events {
        let (began, elapsed) = (*at, end.saturating_sub(*at));
        if let EventKind::PhaseBegan { phase } = *kind {
            phases.push(PhaseTiming { phase, began, elapsed, rounds: Vec::new() });
        }
        let Some(phase) = phases.last_mut() else { continue };
        match kind {
            EventKind::PhaseEnded { .. } => phase.elapsed = at.saturating_sub(phase.began),
            EventKind::RoundBegan { round, subsystems, .. } => {
                let subsystems = subsystems.clone();
                phase.rounds.push(RoundTiming { round: *round, began, elapsed, subsystems });
            }
            EventKind::RoundEnded { .. } => {
                if let Some(round) = phase.rounds.last_mut() {
                    round.elapsed = at.saturating_sub(round.began);
                }
            }
            _ => {}
        }
    }
    phases
}

fn waits(timeline: &Timeline, starts: &[Option<&HookTiming>], removed: &[Removed]) -> Vec<Wait> {
    // From this moment on, a node delays no other node.
    let mut settled: Vec<_> = starts.iter().map(|start| start.map(HookTiming::ended)).collect();
    for gone in removed {
        if let Some(index) = timeline.index_of(gone.subsystem) {
            settled[index].get_or_insert(gone.at);
        }
    }
    let ended = |name: &&str| timeline.hook(name, Stage::Start).map(HookTiming::ended);
    // For each subsystem in a round, the latest end of a start in the round before.
    let mut round_before = HashMap::new();
    for pair in timeline.phases.iter().flat_map(|phase| phase.rounds.windows(2)) {
        let end = pair[0].subsystems.iter().filter_map(ended).max();
        round_before.extend(pair[1].subsystems.iter().filter_map(|&name| Some((name, end?))));
    }
    let nodes = timeline.plan.nodes();
    let started = nodes.iter().zip(starts).filter_map(|(node, &start)| Some((node, start?)));
    let mut waits = Vec::new();
    let mut phase_before = None;
    let initialized = timeline.phases.first().map_or(Duration::ZERO, PhaseTiming::began);
    for phase in &timeline.phases {
        let members = started.clone().filter(|(node, _)| node.descriptor.phase == phase.phase);
        for (node, start) in members.clone() {
            let free = node.after().filter_map(|i| settled[i]).fold(initialized, Duration::max);
            // Only another's start makes a barrier: the kernel's own microseconds do not.
            let wait = |other_ended: Option<Duration>, from: Duration, to: Duration| {
                if other_ended > Some(from) { to.saturating_sub(from) } else { Duration::ZERO }
            };
            let round_before = round_before.get(start.subsystem).copied();
            waits.push(Wait {
                subsystem: start.subsystem,
                for_phase: wait(phase_before, free, phase.began),
                for_round: wait(round_before, free.max(phase.began), timeline.turn_began(start)),
            });
        }
        phase_before = members.map(|(_, start)| start.ended()).max();
    }
    waits
}
