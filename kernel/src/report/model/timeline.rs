//! What a boot and a shutdown have in common: hooks in time, and what went wrong among them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kernel_core::{Kind, Plan, PlanNode};

use super::critical::CriticalPath;
use super::recovery::{Leak, Outage, Retry};
use super::timing::{Blocked, HookTiming, PhaseTiming};
use crate::error::{Failure, Stage};
use crate::event::{BLOCKING_POLL, Event, EventKind};
use crate::{FailurePolicy, Schedule};

/// The phases and hooks of one boot or one shutdown. Times count from its beginning.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub(crate) plan: Arc<Plan>,
    pub(crate) schedule: Schedule,
    pub(crate) policy: FailurePolicy,
    /// When it began, on the clock of the events.
    pub(crate) origin: Duration,
    pub(crate) elapsed: Duration,
    pub(crate) phases: Vec<PhaseTiming>,
    pub(crate) hooks: Vec<HookTiming>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) blocked: Vec<Blocked>,
    pub(crate) outages: Vec<Outage>,
    pub(crate) leaks: Vec<Leak>,
    pub(crate) critical: CriticalPath,
    position: HashMap<(&'static str, Stage), usize>,
    index: HashMap<&'static str, usize>,
}

impl Timeline {
    /// How long the whole took, or had taken by the latest event.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The phases that had anything to do, in the order in which they ran.
    pub fn phases(&self) -> &[PhaseTiming] {
        &self.phases
    }

    /// Every hook, in the order in which they began.
    pub fn hooks(&self) -> &[HookTiming] {
        &self.hooks
    }

    /// One hook of the named subsystem, if it began. Of several generations, the first.
    pub fn hook(&self, subsystem: &str, stage: Stage) -> Option<&HookTiming> {
        let (&name, _) = self.index.get_key_value(subsystem)?;
        self.position.get(&(name, stage)).map(|&position| &self.hooks[position])
    }

    /// What failed, in order.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The hooks and tasks that blocked a worker thread, worst first.
    pub fn blocked(&self) -> &[Blocked] {
        &self.blocked
    }

    /// Each time that a `restart` subsystem went down, in order.
    pub fn outages(&self) -> &[Outage] {
        &self.outages
    }

    /// The subsystems whose values were still held elsewhere when they had stopped.
    pub fn leaks(&self) -> &[Leak] {
        &self.leaks
    }

    /// The subsystems that no schedule could overlap: all of Foundation, and the longest chain of
    /// dependencies in each other phase. They are in the order in which they ran.
    pub fn critical_path(&self) -> &[&'static str] {
        &self.critical.names
    }

    /// The time that the critical path spent starting, or stopping. It leaves out `initialize`,
    /// which is one at a time, unless that was put off to its subsystem's turn to start.
    pub fn critical_path_time(&self) -> Duration {
        self.critical.time
    }

    /// How much sooner [`Schedule::Eager`] would have ended, had every hook taken as long as it
    /// did here. Zero under that schedule.
    pub fn eager_saving(&self) -> Duration {
        if self.schedule == Schedule::Eager { Duration::ZERO } else { self.critical.slack }
    }

    /// An empty timeline from `origin` to `end`, if `events` hold a plan.
    pub(crate) fn new(events: &[Event], origin: Duration, end: Duration) -> Option<Self> {
        let (plan, schedule, policy) = events.iter().find_map(|event| match &event.kind {
            EventKind::Planned { plan, schedule, policy } => Some((plan, *schedule, *policy)),
            _ => None,
        })?;
        let nodes = plan.nodes().iter().map(|node| node.descriptor).enumerate();
        let subsystems = nodes.filter(|(_, node)| node.kind == Kind::Subsystem);
        Some(Self {
            index: subsystems.map(|(index, node)| (node.name, index)).collect(),
            plan: Arc::clone(plan),
            schedule,
            policy,
            origin,
            elapsed: end.saturating_sub(origin),
            phases: Vec::new(),
            hooks: Vec::new(),
            failures: Vec::new(),
            blocked: Vec::new(),
            outages: Vec::new(),
            leaks: Vec::new(),
            critical: CriticalPath::default(),
            position: HashMap::new(),
        })
    }

    /// Adds the hooks that `belongs` accepts by the position and stage of their first event. A
    /// hook may end long after that, so the whole stream is read.
    pub(crate) fn add_hooks(&mut self, events: &[Event], belongs: impl Fn(usize, Stage) -> bool) {
        let latest = events.last().map_or(Duration::ZERO, Event::at);
        let (mut generations, mut running) = (HashMap::new(), HashMap::new());
        for (position, event) in events.iter().enumerate() {
            let at = event.at.saturating_sub(self.origin);
            match event.kind {
                EventKind::Rebuilding { subsystem, generation } => {
                    generations.insert(subsystem, generation);
                }
                EventKind::HookBegan { subsystem, stage } if belongs(position, stage) => {
                    let constructed =
                        self.node(subsystem).is_some_and(|n| n.descriptor.constructed);
                    running.insert((subsystem, stage), self.hooks.len());
                    self.position.entry((subsystem, stage)).or_insert(self.hooks.len());
                    self.hooks.push(HookTiming {
                        subsystem,
                        stage,
                        began: at,
                        elapsed: latest.saturating_sub(self.origin + at),
                        longest_poll: Duration::ZERO,
                        outcome: None,
                        constructor: constructed && stage == Stage::Start,
                        generation: generations.get(subsystem).copied().unwrap_or(1),
                        attempts: 1,
                        retries: Vec::new(),
                    });
                }
                EventKind::Retrying { subsystem, attempt, delay, ref failure } => {
                    let Some(&index) = running.get(&(subsystem, Stage::Start)) else { continue };
                    let (hook, failure) = (&mut self.hooks[index], failure.clone());
                    hook.attempts = attempt;
                    hook.retries.push(Retry { attempt, failed_at: at, delay, failure });
                }
                EventKind::HookEnded {
                    subsystem,
                    stage,
                    ref outcome,
                    elapsed,
                    longest_poll,
                    generation,
                    attempts,
                } => {
                    let Some(index) = running.remove(&(subsystem, stage)) else { continue };
                    let hook = &mut self.hooks[index];
                    // Of a restart's hook that a shutdown found running, only the rest counts.
                    hook.elapsed = elapsed.min(at);
                    hook.outcome = Some(outcome.clone());
                    (hook.longest_poll, hook.generation) = (longest_poll, generation);
                    hook.attempts = attempts;
                }
                _ => {}
            }
        }
        self.elapsed = self.hooks.iter().map(HookTiming::ended).fold(self.elapsed, Duration::max);
    }

    /// Finds what blocked a thread, among the hooks and among the tasks that `events` mention.
    pub(crate) fn add_blocked(&mut self, events: &[Event]) {
        let mut tasks = BTreeMap::new();
        for event in events {
            if let EventKind::TaskBlocked { subsystem, task, longest_poll } = &event.kind {
                let longest = tasks.entry((*subsystem, task)).or_insert(Duration::ZERO);
                *longest = (*longest_poll).max(*longest);
            }
        }
        let tasks = tasks.into_iter().map(|((subsystem, task), longest_poll)| Blocked {
            subsystem,
            stage: Stage::Task,
            task: Some(Arc::clone(task)),
            longest_poll,
        });
        let hooks = self.hooks.iter().filter(|hook| hook.longest_poll >= BLOCKING_POLL);
        let hooks = hooks.map(|&HookTiming { subsystem, stage, longest_poll, .. }| Blocked {
            subsystem,
            stage,
            task: None,
            longest_poll,
        });
        self.blocked = hooks.chain(tasks).collect();
        self.blocked.sort_by_key(|blocked| Reverse(blocked.longest_poll));
    }

    /// When a subsystem's turn to start began: with its `initialize`, if that was put off.
    pub(crate) fn turn_began(&self, start: &HookTiming) -> Duration {
        let initialize = self.hook(start.subsystem, Stage::Initialize);
        initialize.filter(|hook| self.is_deferred(hook.subsystem)).unwrap_or(start).began
    }

    pub(crate) fn is_deferred(&self, subsystem: &str) -> bool {
        self.node(subsystem).is_some_and(|node| node.deferred)
    }

    fn node(&self, subsystem: &str) -> Option<&PlanNode> {
        Some(&self.plan.nodes()[self.index_of(subsystem)?])
    }

    /// The index of the named subsystem among the plan's nodes.
    pub(crate) fn index_of(&self, subsystem: &str) -> Option<usize> {
        self.index.get(subsystem).copied()
    }

    pub(crate) fn schedule_name(&self) -> &'static str {
        self.schedule.name()
    }

    pub(crate) fn policy_name(&self) -> &'static str {
        self.policy.name()
    }
}

/// Where the shutdown begins among `events`, or their number if it has not begun.
pub(crate) fn shutdown_position(events: &[Event]) -> usize {
    let began = |event: &Event| matches!(event.kind, EventKind::ShutdownBegan { .. });
    events.iter().position(began).unwrap_or(events.len())
}

pub(crate) fn ready_position(events: &[Event]) -> Option<usize> {
    events.iter().position(|event| matches!(event.kind, EventKind::Ready))
}
