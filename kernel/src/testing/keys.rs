//! What a rehearsal does differently for the subsystems of a key.

use std::collections::{HashMap, HashSet};

use kernel_core::Plan;

use super::Outcome;
use super::teardowns::wrong_teardowns;
use crate::event::{Event, EventKind};
use crate::{Failure, Stage};

/// The name of the key set that `subsystem` belongs to, if any.
pub(super) fn set_of(plan: &Plan, subsystem: &str) -> Option<&'static str> {
    let mut sets = plan.subsystems();
    sets.find(|set| set.per_key().any(|member| member.name() == subsystem)).map(|set| set.name())
}

/// The set whose keys get the fault of this outcome's case, if any.
pub(super) fn faulty_set(outcome: &Outcome) -> Option<&'static str> {
    set_of(outcome.plan()?.0, outcome.case.subsystem()?)
}

/// Whether `failure` is a set's report of the `stop` that was made to fail in its keys.
pub(super) fn passes_on_the_fault(outcome: &Outcome, failure: &Failure) -> bool {
    matches!(outcome.case.failing(), Some((_, Stage::Stop)))
        && (Some(failure.subsystem()), failure.stage()) == (faulty_set(outcome), Stage::Stop)
}

/// Whether a key has begun to open, or has failed, and is not yet open or closed.
pub(super) fn any_key_is_changing(plan: &Plan, events: &[Event]) -> bool {
    let mut changing = HashSet::new();
    for (event, key) in events.iter().filter_map(|event| Some((event, event.key()?))) {
        match *event.kind() {
            EventKind::HookBegan { subsystem, .. } => {
                changing.insert((set_of(plan, subsystem), key))
            }
            EventKind::KeyOpened { subsystem } | EventKind::KeyClosed { subsystem, .. } => {
                changing.remove(&(Some(subsystem), key))
            }
            _ => continue,
        };
    }
    !changing.is_empty()
}

/// A failure stays in its key. Only a failed `stop` may reach the kernel's result.
pub(super) fn wrong_ending(outcome: &Outcome, name: &str) -> Option<String> {
    if !outcome.events.iter().any(|event| outcome.case.caused(event.kind())) {
        return Some(format!("the fault was never triggered: no key had `{name}` in this boot"));
    }
    let error = outcome.error.as_ref()?;
    let failures = error.failures();
    let is_due = !failures.is_empty() && failures.iter().all(|f| passes_on_the_fault(outcome, f));
    (!is_due).then(|| format!("the failure of `{name}` should stay in its key, but: {error}"))
}

/// Checks each opening of each key against the plan of its set.
pub(super) fn wrong_teardowns_in_keys(plan: &Plan, events: &[Event]) -> Vec<String> {
    let mut openings = HashMap::<_, Vec<Event>>::new();
    let mut problems = Vec::new();
    for (event, key) in events.iter().filter_map(|event| Some((event, event.key()?))) {
        match *event.kind() {
            EventKind::HookBegan { subsystem, .. } | EventKind::HookEnded { subsystem, .. } => {
                openings.entry((set_of(plan, subsystem), key)).or_default().push(event.clone());
            }
            EventKind::KeyClosed { subsystem: set, .. } => {
                let hooks = openings.remove(&(Some(set), key)).unwrap_or_default();
                let index = plan.nodes().iter().rposition(|node| node.descriptor.name == set);
                let template = index.and_then(|index| plan.template(index));
                let wrong = template.into_iter().flat_map(|plan| wrong_teardowns(plan, &hooks));
                problems.extend(wrong.map(|problem| format!("in key `{key}`, {problem}")));
            }
            _ => {}
        }
    }
    let mut open: Vec<_> = openings.keys().map(|(_, key)| *key).collect();
    open.sort_unstable();
    problems.extend(open.iter().map(|key| format!("key `{key}` was never closed")));
    problems
}
