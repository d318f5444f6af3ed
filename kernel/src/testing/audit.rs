//! Judges a finished case from its events.

use std::collections::HashMap;

use kernel_core::Plan;

use super::{Fault, Outcome};
use crate::event::{EventKind, HookOutcome};
use crate::{FailurePolicy, Stage};

/// Everything that is wrong with `outcome`.
pub(super) fn audit(outcome: &Outcome) -> Vec<String> {
    let planned = outcome.events.iter().find_map(|event| match event.kind() {
        EventKind::Planned { plan, policy, .. } => Some((plan, *policy)),
        _ => None,
    });
    let mut problems = stray_failures(outcome);
    // A stray failure changes all that follows, and saying so would only distract from it.
    if let Some((plan, policy)) = planned.filter(|_| problems.is_empty()) {
        let lives = lives(outcome);
        problems.extend(wrong_ending(outcome, plan, policy));
        problems.extend(wrong_teardowns(plan, &lives));
        problems.extend(wrong_order(plan, &lives));
    }
    problems
}

/// The failures that the case did not inject.
fn stray_failures(outcome: &Outcome) -> Vec<String> {
    let of_subsystems = outcome.events.iter().filter_map(|event| match event.kind() {
        EventKind::Failed { failure, .. } if !outcome.case.injected(failure) => {
            Some(failure.to_string())
        }
        _ => None,
    });
    let reason = outcome.error.as_ref().and_then(|error| error.reason());
    reason.map(|reason| format!("{reason:#}")).into_iter().chain(of_subsystems).collect()
}

/// Compares the way the kernel ended with what the policy says of this case.
fn wrong_ending(outcome: &Outcome, plan: &Plan, policy: FailurePolicy) -> Option<String> {
    let case = &outcome.case;
    let Some((name, stage)) = case.failing_hook() else {
        // A request in the last `start` may find the boot complete, so either ending is right.
        let interrupts = case.fault == Some(Fault::Shutdown) && case.stage() != Some(Stage::Stop);
        let error = outcome.error.as_ref().filter(|error| !(interrupts && error.is_interrupted()));
        return error.map(|error| format!("nothing failed, yet the kernel ended with: {error}"));
    };
    let nodes = plan.nodes();
    // Configs come first in the plan, and may share a subsystem's name.
    let Some(index) = nodes.iter().rposition(|node| node.descriptor.name == name) else {
        return Some(format!("`{name}` was in the plan of the clean case, but is not in this one"));
    };

    if stage != Stage::Stop && policy == FailurePolicy::Degrade && nodes[index].descriptor.optional
    {
        if let Some(error) = &outcome.error {
            return Some(format!("the kernel should go on without `{name}`, but: {error}"));
        }
        let is_removed = |name| {
            outcome.events.iter().any(|event| {
                matches!(event.kind(), EventKind::Removed { subsystem, .. } if *subsystem == name)
            })
        };
        let doomed = [index].into_iter().chain(plan.removed_with(index));
        let kept = doomed.map(|i| nodes[i].descriptor.name).find(|name| !is_removed(*name))?;
        return Some(format!("`{kept}` should have been removed"));
    }

    let failures = outcome.error.as_ref().map_or(&[][..], |error| error.failures());
    if !failures.iter().any(|failure| case.injected(failure)) {
        return Some(format!("the kernel did not report that `{name}` failed to {stage}"));
    }
    (outcome.came_up && stage != Stage::Stop)
        .then(|| format!("the kernel came up although `{name}` failed to {stage}"))
}

/// What happened to one subsystem. Moments are positions in the event stream.
#[derive(Default)]
struct Life {
    initialized: bool,
    started: bool,
    removed: bool,
    stops: usize,
    discards: usize,
    teardown_began: Option<usize>,
    teardown_ended: Option<usize>,
}

fn lives(outcome: &Outcome) -> HashMap<&'static str, Life> {
    let mut lives = HashMap::<_, Life>::new();
    for (moment, event) in outcome.events.iter().enumerate() {
        match event.kind() {
            EventKind::HookBegan {
                subsystem,
                stage: stage @ (Stage::Drain | Stage::Stop | Stage::Discard),
            } => {
                let life = lives.entry(*subsystem).or_default();
                life.stops += usize::from(*stage == Stage::Stop);
                life.discards += usize::from(*stage == Stage::Discard);
                life.teardown_began.get_or_insert(moment);
            }
            EventKind::HookEnded { subsystem, stage, outcome, .. } => {
                let life = lives.entry(*subsystem).or_default();
                let succeeded = matches!(outcome, HookOutcome::Succeeded);
                match stage {
                    Stage::Initialize => life.initialized = succeeded,
                    Stage::Start => life.started = succeeded,
                    _ => life.teardown_ended = Some(moment),
                }
            }
            EventKind::Removed { subsystem, .. } => {
                lives.entry(*subsystem).or_default().removed = true;
            }
            _ => {}
        }
    }
    lives
}

/// What started is stopped once, what was only initialized is discarded once.
fn wrong_teardowns(plan: &Plan, lives: &HashMap<&str, Life>) -> Vec<String> {
    let wrong = subsystems(plan, lives).filter_map(|(index, life)| {
        let due = (usize::from(life.started), usize::from(life.initialized && !life.started));
        ((life.stops, life.discards) != due).then(|| {
            format!(
                "`{}` got {} `stop` and {} `discard`, but was due {} and {}",
                plan.nodes()[index].descriptor.name,
                life.stops,
                life.discards,
                due.0,
                due.1
            )
        })
    });
    wrong.collect()
}

/// A subsystem has ended before anything that it uses begins to.
fn wrong_order(plan: &Plan, lives: &HashMap<&str, Life>) -> Vec<String> {
    let by_index: HashMap<_, _> = subsystems(plan, lives).collect();
    let name = |index: usize| plan.nodes()[index].descriptor.name;
    let mut problems = Vec::new();
    for (user, life) in subsystems(plan, lives) {
        let node = &plan.nodes()[user];
        for used in node.after() {
            let Some(other) = by_index.get(&used) else { continue };
            // What is merely wanted may be removed while its user goes on.
            if other.removed && !node.depends_on.contains(&used) {
                continue;
            }
            if let (Some(ended), Some(began)) = (life.teardown_ended, other.teardown_began)
                && began < ended
            {
                problems.push(format!(
                    "`{}` began to stop before `{}`, which uses it, had ended",
                    name(used),
                    name(user)
                ));
            }
        }
    }
    problems
}

/// The subsystems to which anything happened, with their places in the plan.
fn subsystems<'a>(
    plan: &'a Plan,
    lives: &'a HashMap<&str, Life>,
) -> impl Iterator<Item = (usize, &'a Life)> {
    (plan.nodes().iter().enumerate())
        .filter(|(_, node)| node.descriptor.kind == kernel_core::Kind::Subsystem)
        .filter_map(|(index, node)| Some((index, lives.get(node.descriptor.name)?)))
}
