//! Watches a case for what its events do not tell, and lists the cases that the clean one allows.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::future::poll_fn;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::case::Kind;
use super::{Case, Fault, Outcome};
use crate::Stage;
use crate::boot::{Interceptor, Running};
use crate::context::Value;
use crate::event::{EventKind, HookOutcome};

/// Long enough for the rest of a round to overtake the delayed hook.
const DELAY: Duration = Duration::from_millis(20);

const HOOK_FAULTS: [Fault; 5] =
    [Fault::Error, Fault::Panic, Fault::Hang, Fault::Delay(DELAY), Fault::Shutdown];

/// Where each task was spawned, by subsystem and name.
pub(super) type Tasks = BTreeMap<(&'static str, String), &'static Location<'static>>;

#[derive(Clone, Default)]
pub(super) struct Observer(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    booted: bool,
    tasks: Tasks,
    /// How many calls of each subsystem's `start` or constructor are being polled.
    starting: BTreeMap<&'static str, usize>,
    /// The most times that a call of each subsystem's `start` or constructor has waited.
    waits: BTreeMap<&'static str, u32>,
    contexts: Vec<(&'static str, Weak<dyn Any + Send + Sync>)>,
}

impl Observer {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Later tasks are the work of the exercise, and get no cases, unless a key's constructor spawns them.
    pub(super) fn boot_ended(&self) {
        self.seen().booted = true;
    }

    pub(super) fn tasks(&self) -> Tasks {
        self.seen().tasks.clone()
    }

    /// The long-form subsystems whose contexts somebody still holds.
    pub(super) fn held_contexts(&self) -> Vec<&'static str> {
        let seen = self.seen();
        let held = seen.contexts.iter().filter(|(_, context)| context.strong_count() > 0);
        held.map(|&(subsystem, _)| subsystem).collect()
    }

    /// Every fault in what ran in the clean case. A fault elsewhere would never be triggered.
    pub(super) fn cases(&self, clean: &Outcome, most_cancellations: u32) -> Vec<Case> {
        // Sorted, because the hooks of one round begin in any order, and the table should not.
        let (mut hooks, mut started) = (BTreeSet::new(), BTreeSet::new());
        let (mut gone, mut checks) = (HashSet::new(), HashSet::new());
        for event in &clean.events {
            match *event.kind() {
                EventKind::HookBegan {
                    subsystem,
                    stage: stage @ (Stage::Initialize | Stage::Start | Stage::Stop),
                } => hooks.insert((subsystem, stage)),
                EventKind::HookEnded {
                    subsystem,
                    stage: Stage::Start,
                    outcome: HookOutcome::Succeeded,
                    ..
                } => started.insert(subsystem),
                EventKind::Down { subsystem, .. } | EventKind::Removed { subsystem, .. } => {
                    gone.insert(subsystem)
                }
                // The task that repeats a check cannot fail.
                EventKind::CheckAdded { subsystem, ref check } => {
                    checks.insert((subsystem, format!("check {check}")))
                }
                _ => continue,
            };
        }

        let seen = self.seen();
        let mut cases = Vec::new();
        // The hooks of a key set are the kernel's own.
        let nodes = clean.plan().map_or(&[][..], |(plan, _)| plan.nodes());
        let sets =
            Vec::from_iter(nodes.iter().map(|node| node.descriptor).filter(|it| it.is_key_set));
        hooks.retain(|&(subsystem, _)| sets.iter().all(|set| set.name != subsystem));
        let per_key = clean.per_key();
        for &(subsystem, stage) in &hooks {
            let waits = seen.waits.get(subsystem).filter(|_| stage == Stage::Start);
            let points = spread(waits.copied().unwrap_or(0), most_cancellations);
            let faults = HOOK_FAULTS.into_iter().chain(points.map(Fault::Cancel));
            // All keys share a constructor's deadline, so it cannot be cut short for one of them.
            let may_hang = stage == Stage::Stop || !per_key.contains(&subsystem);
            let faults = faults.filter(|&fault| may_hang || fault != Fault::Hang);
            cases.extend(faults.map(|fault| Case(Kind::Hook { subsystem, stage, fault })));
        }
        for key @ &(subsystem, ref task) in seen.tasks.keys() {
            if started.contains(subsystem) && !gone.contains(subsystem) && !checks.contains(key) {
                let task = intern(task);
                let faults = [Fault::Error, Fault::Panic];
                cases.extend(faults.map(|fault| Case(Kind::Task { subsystem, task, fault })));
            }
        }
        let planned = clean.plan().into_iter().flat_map(|(plan, _)| plan.subsystems());
        let restartable = planned.filter(|s| s.is_restartable() && started.contains(s.name()));
        cases.extend(restartable.map(|s| Case(Kind::Restart { subsystem: s.name() })));

        cases.sort_by_key(Case::subsystem);
        cases.insert(0, Case(Kind::EarlyShutdown));
        cases
    }

    /// The hooks that waited more often than they are cancelled, with the number of their waits.
    pub(super) fn sampled(&self, most_cancellations: u32) -> Vec<(&'static str, u32)> {
        let waits = self.seen().waits.clone();
        waits.into_iter().filter(|&(_, waits)| waits > most_cancellations).collect()
    }
}

/// From 1 to `last`, or `most` of those numbers at even distances.
fn spread(last: u32, most: u32) -> impl Iterator<Item = u32> {
    let count = last.min(most);
    let (range, gaps) = (u64::from(last.saturating_sub(1)), u64::from(count.max(2) - 1));
    (0..count).map(move |index| 1 + (u64::from(index) * range / gaps) as u32)
}

/// A [`Case`] is `Copy`, so it cannot own the name of its task.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

impl Interceptor for Observer {
    fn around_hook(&self, subsystem: &'static str, stage: Stage, mut hook: Running) -> Running {
        if stage != Stage::Start {
            return hook;
        }
        let (observer, mut waits) = (self.clone(), 0u32);
        Box::pin(poll_fn(move |cx| {
            *observer.seen().starting.entry(subsystem).or_default() += 1;
            let poll = hook.as_mut().poll(cx);
            *observer.seen().starting.entry(subsystem).or_default() -= 1;
            if poll.is_pending() {
                waits = waits.saturating_add(1);
                let mut seen = observer.seen();
                let most = seen.waits.entry(subsystem).or_default();
                *most = waits.max(*most);
            }
            poll
        }))
    }

    fn provided(&self, subsystem: &'static str, context: &Value) {
        self.seen().contexts.push((subsystem, Arc::downgrade(context)));
    }

    fn watches_task(
        &self,
        subsystem: &'static str,
        task: &str,
        location: &'static Location<'static>,
    ) -> bool {
        let mut seen = self.seen();
        if !seen.booted || seen.starting.get(subsystem).is_some_and(|&calls| calls > 0) {
            seen.tasks.insert((subsystem, task.to_owned()), location);
        }
        false
    }
}
