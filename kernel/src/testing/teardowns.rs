//! Checks that each generation of each subsystem was taken down once, and in order.

use std::collections::HashMap;

use kernel_core::{Plan, PlanNode};

use crate::Stage;
use crate::event::{Event, EventKind, HookOutcome};

/// What happened to one generation. Moments are positions in the event stream.
#[derive(Default)]
struct Generation {
    began: usize,
    initialized: bool,
    started: bool,
    /// It was removed or went down, while the kernel went on.
    left_early: bool,
    stops: usize,
    discards: usize,
    teardown_began: Option<usize>,
    teardown_ended: Option<usize>,
}

struct Generations(HashMap<&'static str, Vec<Generation>>);

impl Generations {
    fn latest(&mut self, subsystem: &'static str) -> &mut Generation {
        let generations = self.0.entry(subsystem).or_insert_with(|| vec![Generation::default()]);
        generations.last_mut().expect("no list is empty")
    }

    fn of(&self, node: &PlanNode) -> &[Generation] {
        // A config may share a subsystem's name.
        self.0.get(node.descriptor.name).filter(|_| node.runs()).map_or(&[], Vec::as_slice)
    }
}

pub(super) fn wrong_teardowns(plan: &Plan, events: &[Event]) -> Vec<String> {
    let generations = generations(events);
    let mut problems = Vec::new();
    for node in plan.nodes() {
        for generation in generations.of(node) {
            problems.extend(wrong_count(node, generation));
            problems.extend(wrong_order(plan, node, generation, &generations));
        }
    }
    problems
}

fn generations(events: &[Event]) -> Generations {
    let mut generations = Generations(HashMap::new());
    for (moment, event) in events.iter().enumerate() {
        match *event.kind() {
            EventKind::Rebuilding { subsystem, .. } => {
                generations
                    .0
                    .entry(subsystem)
                    .or_default()
                    .push(Generation { began: moment, ..Generation::default() });
            }
            EventKind::HookBegan {
                subsystem,
                stage: stage @ (Stage::Drain | Stage::Stop | Stage::Discard),
            } => {
                let generation = generations.latest(subsystem);
                generation.stops += usize::from(stage == Stage::Stop);
                generation.discards += usize::from(stage == Stage::Discard);
                generation.teardown_began.get_or_insert(moment);
            }
            EventKind::HookEnded { subsystem, stage, ref outcome, .. } => {
                let generation = generations.latest(subsystem);
                let succeeded = matches!(outcome, HookOutcome::Succeeded);
                match stage {
                    Stage::Initialize => generation.initialized = succeeded,
                    Stage::Start => generation.started = succeeded,
                    _ => generation.teardown_ended = Some(moment),
                }
            }
            EventKind::Removed { subsystem, .. } | EventKind::Down { subsystem, .. } => {
                generations.latest(subsystem).left_early = true;
            }
            _ => {}
        }
    }
    generations
}

/// What started is stopped once, what was only initialized is discarded once.
fn wrong_count(node: &PlanNode, generation: &Generation) -> Option<String> {
    let (stops, discards) = (
        usize::from(generation.started),
        usize::from(generation.initialized && !generation.started),
    );
    ((generation.stops, generation.discards) != (stops, discards)).then(|| {
        format!(
            "`{}` got {} `stop` and {} `discard`, but was due {stops} and {discards}",
            node.descriptor.name, generation.stops, generation.discards,
        )
    })
}

/// A subsystem has ended before anything that it uses begins to.
fn wrong_order(
    plan: &Plan,
    user: &PlanNode,
    generation: &Generation,
    generations: &Generations,
) -> Vec<String> {
    let Some(ended) = generation.teardown_ended else { return Vec::new() };
    let ended_too_soon = |&used: &usize| {
        generations.of(&plan.nodes()[used]).iter().any(|other| {
            // What is merely wanted may go while its user goes on.
            let may_go = other.left_early && !user.depends_on.contains(&used);
            !may_go
                && other.teardown_began.is_some_and(|at| (generation.began..ended).contains(&at))
        })
    };
    let problem = |used: usize| {
        let (used, user) = (plan.nodes()[used].descriptor.name, user.descriptor.name);
        format!("`{used}` began to stop before `{user}`, which uses it, had ended")
    };
    user.after().filter(ended_too_soon).map(problem).collect()
}
