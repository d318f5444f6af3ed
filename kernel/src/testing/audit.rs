//! Judges a finished case from its events.

use std::sync::Arc;

use kernel_core::Plan;

use super::keys;
use super::observer::{Observer, Tasks};
use super::teardowns::wrong_teardowns;
use super::{Case, Outcome};
use crate::event::EventKind;
use crate::{FailurePolicy, Stage};

/// What the clean case showed to be normal for this program.
#[derive(Default)]
pub(super) struct Baseline {
    pub(super) tasks: Tasks,
    pub(super) held_contexts: Vec<&'static str>,
    /// The subsystems that exist for each key.
    per_key: Vec<&'static str>,
    restarting_tasks: Vec<(&'static str, Arc<str>)>,
}

impl Baseline {
    pub(super) fn new(clean: &Outcome, observer: &Observer) -> Self {
        let restarting = clean.events.iter().filter_map(|event| match event.kind() {
            EventKind::TaskRestarting { subsystem, task, .. } => Some((*subsystem, task.clone())),
            _ => None,
        });
        Self {
            per_key: clean.per_key(),
            tasks: observer.tasks(),
            held_contexts: observer.held_contexts(),
            restarting_tasks: restarting.collect(),
        }
    }

    pub(super) fn is_of_a_key(&self, case: Case) -> bool {
        case.subsystem().is_some_and(|subsystem| self.per_key.contains(&subsystem))
    }
}

/// Everything that is wrong with `outcome`.
pub(super) fn audit(outcome: &Outcome, baseline: &Baseline) -> Vec<String> {
    let mut problems = unexpected_failures(outcome);
    problems.extend(failed_second_run(outcome, baseline));
    // An unexpected failure changes all that follows, and saying so would only distract from it.
    if let Some((plan, policy)) = outcome.plan().filter(|_| problems.is_empty()) {
        problems.extend(wrong_ending(outcome, plan, policy));
        problems.extend(wrong_teardowns(plan, &Vec::from_iter(outcome.kernel_events().cloned())));
        problems.extend(keys::wrong_teardowns_in_keys(plan, &outcome.events));
    }
    problems
}

/// The failures that the case did not inject.
fn unexpected_failures(outcome: &Outcome) -> Vec<String> {
    let of_subsystems = outcome.events.iter().filter_map(|event| match event.kind() {
        EventKind::Failed { failure, .. }
            if !outcome.case.injected(failure) && !keys::passes_on_the_fault(outcome, failure) =>
        {
            Some(failure.to_string())
        }
        _ => None,
    });
    let reason = outcome.error.as_ref().and_then(|error| error.reason());
    let mut problems: Vec<_> =
        reason.map(|reason| format!("{reason:#}")).into_iter().chain(of_subsystems).collect();
    // A subsystem that cannot be rebuilt fails in the same way at each try.
    problems.dedup();
    problems
}

/// A supervised task that worked in the clean case, but not once it or its subsystem was restarted.
fn failed_second_run(outcome: &Outcome, baseline: &Baseline) -> Option<String> {
    let case = &outcome.case;
    let first_restart = |kind: &EventKind| match kind {
        EventKind::Rebuilding { .. } => case.is_restart() || case.task().is_some(),
        _ => case.task().is_some() && case.caused(kind),
    };
    let kinds = outcome.events.iter().map(|event| event.kind());
    kinds.skip_while(|kind| !first_restart(kind)).find_map(|kind| match kind {
        EventKind::TaskRestarting { subsystem, task, message, .. }
            if !case.caused(kind)
                && !baseline.restarting_tasks.contains(&(*subsystem, task.clone())) =>
        {
            Some(format!("task `{task}` of `{subsystem}` failed after the restart: {message}"))
        }
        _ => None,
    })
}

/// Compares the way the kernel ended with what the policy says of this case.
fn wrong_ending(outcome: &Outcome, plan: &Plan, policy: FailurePolicy) -> Option<String> {
    let case = &outcome.case;
    let Some((name, stage)) = case.failing() else {
        // A request in the last `start` may find the boot complete, so either ending is right.
        let error = outcome.error.as_ref().filter(|e| !(case.interrupts() && e.is_interrupted()));
        return error.map(|error| format!("nothing failed, yet the kernel ended with: {error}"));
    };
    if keys::set_of(plan, name).is_some() {
        return keys::wrong_ending(outcome, name);
    }
    let nodes = plan.nodes();
    // Configs come first in the plan, and may share a subsystem's name.
    let Some(index) = nodes.iter().rposition(|node| node.descriptor.name == name) else {
        return Some(format!("`{name}` was in the plan of the clean case, but is not in this one"));
    };
    let caused = outcome.events.iter().map(|event| event.kind()).filter(|kind| case.caused(kind));
    let caused: Vec<_> = caused.collect();
    let is_fatal = caused.iter().any(|kind| matches!(kind, EventKind::Failed { fatal: true, .. }));
    let is_retried = matches!(caused[..], [EventKind::Retrying { .. }]);
    let is_rebuilt = caused.iter().any(|kind| matches!(kind, EventKind::Restarting { .. }));
    let went_on = || {
        let error = outcome.error.as_ref()?;
        Some(format!("the kernel should go on after the failure of `{name}`, but: {error}"))
    };

    if stage == Stage::Task && caused.is_empty() {
        return Some(format!(
            "the fault was never triggered: `{name}` did not have that task in this boot"
        ));
    }
    if !is_fatal && (stage == Stage::Task || is_retried || is_rebuilt) {
        return went_on();
    }
    let is_boot_failure = stage <= Stage::Start && !is_rebuilt;
    if is_boot_failure && policy == FailurePolicy::Degrade && nodes[index].optional {
        let removed = outcome.removed();
        let due = [index].into_iter().chain(plan.removed_with(index));
        let kept = due.map(|i| nodes[i].descriptor.name).find(|name| {
            !removed.contains(name) && !outcome.disabled().any(|disabled| disabled == *name)
        });
        return went_on().or(kept.map(|kept| format!("`{kept}` should have been removed")));
    }

    let failures = outcome.error.as_ref().map_or(&[][..], |error| error.failures());
    if !failures.iter().any(|failure| case.injected(failure)) {
        return Some(format!("the kernel did not report that `{name}` failed to {stage}"));
    }
    (outcome.came_up && is_boot_failure)
        .then(|| format!("the kernel came up although `{name}` failed to {stage}"))
}
