//! Checks that each generation of each subsystem was taken down once, and in order.

use std::collections::HashMap;

use kernel_core::{Plan, PlanNode};

use crate::Stage;
use crate::event::{Event, EventKind, HookOutcome};

/// What happened to one generation. Moments are positions in the event stream.
#[derive(Default)]
struct Life {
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

struct Lives(HashMap<&'static str, Vec<Life>>);

impl Lives {
    fn latest(&mut self, subsystem: &'static str) -> &mut Life {
        let lives = self.0.entry(subsystem).or_insert_with(|| vec![Life::default()]);
        lives.last_mut().expect("no list is empty")
    }

    fn of(&self, node: &PlanNode) -> &[Life] {
        // A config may share a subsystem's name.
        self.0.get(node.descriptor.name).filter(|_| node.runs()).map_or(&[], Vec::as_slice)
    }
}

pub(super) fn wrong_teardowns(plan: &Plan, events: &[Event]) -> Vec<String> {
    let lives = lives(events);
    let mut problems = Vec::new();
    for node in plan.nodes() {
        for life in lives.of(node) {
            problems.extend(wrong_count(node, life));
            problems.extend(wrong_order(plan, node, life, &lives));
        }
    }
    problems
}

fn lives(events: &[Event]) -> Lives {
    let mut lives = Lives(HashMap::new());
    for (moment, event) in events.iter().enumerate() {
        match *event.kind() {
            EventKind::Rebuilding { subsystem, .. } => {
                lives
                    .0
                    .entry(subsystem)
                    .or_default()
                    .push(Life { began: moment, ..Life::default() });
            }
            EventKind::HookBegan {
                subsystem,
                stage: stage @ (Stage::Drain | Stage::Stop | Stage::Discard),
            } => {
                let life = lives.latest(subsystem);
                life.stops += usize::from(stage == Stage::Stop);
                life.discards += usize::from(stage == Stage::Discard);
                life.teardown_began.get_or_insert(moment);
            }
            EventKind::HookEnded { subsystem, stage, ref outcome, .. } => {
                let life = lives.latest(subsystem);
                let succeeded = matches!(outcome, HookOutcome::Succeeded);
                match stage {
                    Stage::Initialize => life.initialized = succeeded,
                    Stage::Start => life.started = succeeded,
                    _ => life.teardown_ended = Some(moment),
                }
            }
            EventKind::Removed { subsystem, .. } | EventKind::Down { subsystem, .. } => {
                lives.latest(subsystem).left_early = true;
            }
            _ => {}
        }
    }
    lives
}

/// What started is stopped once, what was only initialized is discarded once.
fn wrong_count(node: &PlanNode, life: &Life) -> Option<String> {
    let (stops, discards) =
        (usize::from(life.started), usize::from(life.initialized && !life.started));
    ((life.stops, life.discards) != (stops, discards)).then(|| {
        format!(
            "`{}` got {} `stop` and {} `discard`, but was due {stops} and {discards}",
            node.descriptor.name, life.stops, life.discards,
        )
    })
}

/// A subsystem has ended before anything that it uses begins to.
fn wrong_order(plan: &Plan, user: &PlanNode, life: &Life, lives: &Lives) -> Vec<String> {
    let Some(ended) = life.teardown_ended else { return Vec::new() };
    let ended_too_soon = |&used: &usize| {
        lives.of(&plan.nodes()[used]).iter().any(|other| {
            // What is merely wanted may go while its user goes on.
            let may_go = other.left_early && !user.depends_on.contains(&used);
            !may_go && other.teardown_began.is_some_and(|at| (life.began..ended).contains(&at))
        })
    };
    let problem = |used: usize| {
        let (used, user) = (plan.nodes()[used].descriptor.name, user.descriptor.name);
        format!("`{used}` began to stop before `{user}`, which uses it, had ended")
    };
    user.after().filter(ended_too_soon).map(problem).collect()
}
