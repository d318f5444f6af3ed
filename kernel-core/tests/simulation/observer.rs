//! The invariants. They are judged by what a driver sees, which is the inputs and the effects.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kernel_core::machine::{
    Action, DownReason, Edge, EdgeKind, Effect, Event, Hook, Input, Machine, Outcome, Progress,
    Reason, Refusal, Request, Shape, State, Tasks,
};

use crate::graph::Rules;
use crate::world::Failure;

/// What the schedules must cover between them.
pub const KINDS: [&str; 12] = [
    "calm",
    "cancelled dependents",
    "caller stopping",
    "degraded",
    "dependency down",
    "failed in the boot",
    "fatal",
    "held",
    "late",
    "recovered beside a hook",
    "removed",
    "retried",
];

#[derive(Clone, Debug, Default)]
struct Seen {
    epoch: u64,
    /// From an epoch's first hook until the end of its stop.
    alive: bool,
    in_hook: bool,
    has_tasks: bool,
    /// Its stop has begun, and has not ended.
    stopping: bool,
    stopped_epoch: Option<u64>,
    stuck: bool,
    /// What a reader of `Wanted` finds.
    offered: bool,
    /// A task has failed, and it is `restart`.
    dead: bool,
    tasks: Option<Tasks>,
    /// It has been told to go down, and its stop has not ended.
    leaving: bool,
    /// The contributors that ran when its constructor began, with their epochs.
    collected: Vec<(usize, u64)>,
    /// Why it may be down although all that it needs runs.
    waits_until: Option<Instant>,
    held: bool,
    removed: bool,
    /// When its step must end, unless its hook has been interrupted.
    deadline: Option<Instant>,
}

pub struct Observer {
    shape: Arc<Shape>,
    rules: Vec<Rules>,
    /// The shutdown has time to keep its order.
    ordered: bool,
    seen: Vec<Seen>,
    /// What health was last told of each subsystem.
    shown: Vec<Option<Summary>>,
    open_requests: BTreeMap<u64, Request>,
    answered_early: Vec<Request>,
    booting: bool,
    started_once: BTreeSet<usize>,
    /// The failures that went in, and that no event has told of yet.
    untold: BTreeSet<u64>,
    /// The subsystem of each failure that went in.
    failed: BTreeMap<u64, usize>,
    shutting_down: bool,
    kinds: BTreeSet<&'static str>,
}

impl Observer {
    pub fn new(shape: Arc<Shape>, rules: Vec<Rules>, ordered: bool) -> Self {
        let (seen, shown) = (vec![Seen::default(); rules.len()], vec![None; rules.len()]);
        let (open_requests, kinds, started_once, untold, failed) = Default::default();
        Self {
            shape,
            rules,
            ordered,
            seen,
            shown,
            open_requests,
            answered_early: Vec::new(),
            booting: true,
            started_once,
            untold,
            failed,
            shutting_down: false,
            kinds,
        }
    }

    pub fn epoch(&self, index: usize) -> u64 {
        self.seen[index].epoch
    }

    pub fn epoch_with_tasks(&self, index: usize) -> Option<u64> {
        (self.seen[index].has_tasks && self.seen[index].alive).then_some(self.seen[index].epoch)
    }

    fn edges(&self, index: usize, kind: EdgeKind) -> impl Iterator<Item = usize> {
        self.shape.specs()[index].edges.iter().filter(move |it| it.kind == kind).map(|it| it.index)
    }

    /// The subsystems whose values the epoch of `index` holds.
    fn held_by(&self, index: usize) -> impl Iterator<Item = usize> {
        let current =
            self.seen[index].collected.iter().filter(|&&(it, epoch)| self.seen[it].epoch == epoch);
        self.edges(index, EdgeKind::Needs).chain(current.map(|&(it, _)| it))
    }

    pub fn before(&mut self, input: &Input<Failure>) {
        if let Input::TaskFailed { index, failure: Failure(id), .. }
        | Input::StopFailed { index, failure: Failure(id) }
        | Input::HookEnded { index, outcome: Outcome::Failed(Failure(id)), .. } = *input
        {
            self.untold.insert(id);
            self.failed.insert(id, index);
        }
        self.shutting_down |= matches!(input, Input::Shutdown { .. });
        match *input {
            Input::TaskFailed { index, .. } if self.rules[index].restart.is_some() => {
                self.seen[index].dead = true;
            }
            Input::HookEnded { index, epoch, .. } if self.seen[index].epoch == epoch => {
                (self.seen[index].in_hook, self.seen[index].deadline) = (false, None);
            }
            Input::Stopped { index, stuck } => {
                let seen = &mut self.seen[index];
                (seen.alive, seen.stopping, seen.leaving, seen.stuck) =
                    (false, false, false, stuck);
            }
            Input::Request(request) => drop(self.open_requests.insert(request.id, request)),
            _ => {}
        }
    }

    pub fn effect(&mut self, effect: &Effect<Failure>, now: Instant) {
        match *effect {
            Effect::Run { index, epoch, hook } => self.run(index, epoch, hook, now),
            Effect::Interrupt { index } => {
                assert!(self.seen[index].in_hook, "{index} has no hook");
                self.seen[index].deadline = None;
            }
            Effect::Offer { index } => {
                self.seen[index].offered = true;
                self.started_once.insert(index);
            }
            Effect::Withdraw { index, tasks } => {
                let seen = &mut self.seen[index];
                (seen.offered, seen.tasks) = (false, seen.tasks.max(Some(tasks)));
                seen.leaving |= seen.alive;
                self.kinds.extend((tasks == Tasks::Cancel).then_some("cancelled dependents"));
            }
            Effect::Stop { index, started, .. } => self.stop(index, started),
            Effect::Answer { id, ref result } => {
                let request = self.open_requests.remove(&id).expect("it was answered twice");
                self.answered_early.extend(request.caller.map(|_| request));
                let lifts = matches!(
                    result,
                    Ok(()) | Err(Refusal::Failed(_) | Refusal::DependencyDown { .. })
                );
                if request.action == Action::Start && request.caller.is_none() && lifts {
                    self.seen[request.index].held = false;
                }
                if request.action != Action::Stop
                    && matches!(result, Err(Refusal::DependencyDown { .. }))
                {
                    // It has ended the backoff, and the subsystem starts when what it needs does.
                    self.seen[request.index].waits_until = None;
                }
                self.kinds.extend(match result {
                    Err(Refusal::CallerStopping) => Some("caller stopping"),
                    Err(Refusal::DependencyDown { .. }) => Some("dependency down"),
                    _ => None,
                });
            }
            Effect::Emit(ref event) => self.event(event, now),
        }
    }

    fn run(&mut self, index: usize, epoch: u64, hook: Hook, now: Instant) {
        let last = &self.seen[index];
        assert!(!last.in_hook && !last.stopping, "{index} has two things running");
        assert!(!last.alive || last.epoch == epoch, "two lives of {index} overlap");
        assert!(last.stopped_epoch < Some(epoch), "{index} runs in an epoch that was stopped");
        let (specs, asked) = (self.shape.specs(), |action| self.is_asked(index, action));
        assert!(!last.held || asked(Action::Start), "{index} runs while it is held");
        let is_early = last.waits_until.is_some_and(|until| now < until);
        assert!(
            !is_early || asked(Action::Start) || asked(Action::Restart),
            "{index} did not back off"
        );
        let limit = if hook == Hook::Start {
            specs[index].start_timeout
        } else {
            specs[index].init_timeout
        };
        if hook == Hook::Start {
            let is_awaited =
                |&it: &usize| specs[it].phase < specs[index].phase && !specs[it].optional;
            let missing = (0..index).filter(is_awaited).find(|it| !self.started_once.contains(it));
            assert!(missing.is_none(), "{index} starts before {missing:?}, of an earlier phase");
            for needed in self.edges(index, EdgeKind::Needs) {
                let it = &self.seen[needed];
                assert!(
                    it.offered && !it.leaving && !it.dead,
                    "{index} is built on {needed}: {it:?}"
                );
            }
        }
        if epoch > 1 && self.seen.iter().any(|other| other.in_hook) {
            self.kinds.insert("recovered beside a hook");
        }
        let running = self.edges(index, EdgeKind::Collects).filter(|&it| self.seen[it].offered);
        self.seen[index] = Seen {
            epoch,
            alive: true,
            in_hook: true,
            has_tasks: hook == Hook::Start,
            collected: running.map(|it| (it, self.seen[it].epoch)).collect(),
            stopped_epoch: self.seen[index].stopped_epoch,
            deadline: Some(now + limit),
            ..Seen::default()
        };
    }

    /// Whether a request that has not been answered, or was answered early, may be at work.
    fn is_asked(&self, index: usize, action: Action) -> bool {
        self.open_requests
            .values()
            .chain(&self.answered_early)
            .any(|it| (it.index, it.action) == (index, action))
    }

    fn stop(&mut self, index: usize, started: bool) {
        let waiting =
            self.open_requests.values().find(|it| it.caller.is_some_and(|it| it.0 == index));
        assert!(waiting.is_none(), "the kernel and {waiting:?} wait for each other");
        let holders =
            (0..self.seen.len()).filter(|&it| self.seen[it].alive && self.seen[it].has_tasks);
        let holder = holders.into_iter().find(|&it| self.held_by(it).any(|held| held == index));
        assert!(!self.ordered || !started || holder.is_none(), "{holder:?} outlives {index}");
        let seen = &mut self.seen[index];
        let epoch = seen.epoch.max(1);
        assert!(!seen.in_hook && !seen.stopping, "{index} has two things running");
        assert!(seen.stopped_epoch != Some(epoch) || seen.stuck, "{index} is stopped twice");
        (seen.stopping, seen.stopped_epoch, seen.offered) = (true, Some(epoch), false);
        seen.tasks = seen.tasks.max(Some(Tasks::Signal));
    }

    fn event(&mut self, event: &Event<Failure>, now: Instant) {
        if let Event::Failed { failure: Failure(id), .. }
        | Event::Recoverable(Failure(id))
        | Event::Late(Failure(id))
        | Event::Retrying { failure: Failure(id), .. } = *event
        {
            self.untold.remove(&id);
        }
        if let Event::Failed { failure: Failure(id), fatal: true } = *event {
            let is_tolerated =
                self.failed.get(&id).is_some_and(|&it| self.shape.specs()[it].tolerated);
            assert!(self.shutting_down || !is_tolerated, "a tolerated failure ends the kernel");
            self.shutting_down = true;
        }
        let kind = match *event {
            Event::HookEnded { index, ref outcome, .. } => {
                let seen = &mut self.seen[index];
                (seen.in_hook, seen.waits_until, seen.deadline) = (false, None, None);
                // A task's failure fails the attempt, if the hook does not return first.
                seen.dead &= matches!(outcome, Outcome::Succeeded);
                return;
            }
            Event::Retrying { index, delay, .. } => {
                self.seen[index].waits_until = Some(now + delay);
                "retried"
            }
            Event::Restarting { index, delay, .. } => {
                assert!(delay >= Duration::from_millis(50));
                self.seen[index].waits_until = Some(now + delay);
                if self.booting { "failed in the boot" } else { return }
            }
            Event::Down { index, reason } => {
                let seen = &mut self.seen[index];
                seen.leaving |= seen.alive;
                seen.held |= reason == DownReason::Held;
                if seen.held { "held" } else { return }
            }
            Event::Removed { index, .. } => {
                self.seen[index].removed = true;
                "removed"
            }
            Event::Degraded(_) => {
                // Past its limit, an optional one runs on by the ordinary rules.
                let degraded = self.seen.iter_mut().filter(|seen| seen.offered && !seen.leaving);
                degraded.for_each(|seen| seen.dead = false);
                "degraded"
            }
            Event::BootEnded => return self.booting = false,
            Event::Failed { fatal: true, .. } => "fatal",
            Event::Late(_) => "late",
            _ => return,
        };
        self.kinds.insert(kind);
    }

    pub fn check(&mut self, machine: &mut Machine<Failure>, now: Instant) {
        while let Some(index) = machine.next_changed() {
            self.shown[index] = Some(summary(machine, index));
        }
        for index in 0..self.seen.len() {
            let status = machine.status(index);
            let is_new = self.shown[index].is_none() && status.state == State::Pending;
            assert!(
                is_new || self.shown[index] == Some(summary(machine, index)),
                "health is stale"
            );
        }
        for (index, seen) in self.seen.iter().enumerate() {
            assert!(seen.deadline.is_none_or(|at| now <= at), "{index} runs past its deadline");
            assert!(!(seen.offered && seen.dead), "a reader of `Wanted` finds {index} dead");
            for held in self.held_by(index).filter(|_| seen.alive && seen.has_tasks) {
                let (it, cancels) = (&self.seen[held], self.shape.specs()[held].cancel_dependents);
                let least = if cancels { Tasks::Cancel } else { Tasks::Signal };
                let is_cut_off = !seen.offered && seen.tasks >= Some(least);
                let is_dead = it.dead && it.alive && !it.in_hook;
                assert!(!is_dead || is_cut_off, "{index} runs against {held}, which has failed");
                assert!(
                    it.alive || !self.ordered,
                    "{index} runs against {held}, which has stopped"
                );
            }
            if machine.cutoff().is_none() {
                self.check_that_it_waits_for_a_neighbour(machine, index, now);
            }
        }
    }

    /// Nothing waits for a subsystem that it has no edge with.
    fn check_that_it_waits_for_a_neighbour(
        &self,
        machine: &Machine<Failure>,
        index: usize,
        now: Instant,
    ) {
        let (specs, seen, status) = (self.shape.specs(), &self.seen[index], machine.status(index));
        match status.state {
            State::Withdrawn { .. } if specs[index].follows => {
                let has_edge = |&it: &usize| specs[it].edges.iter().any(|edge| edge.index == index);
                let is_leaving = |it: usize| {
                    self.seen[it].leaving
                        || self.seen[it].stopping
                        || matches!(machine.status(it).state, State::Withdrawn { .. })
                };
                let waits = (0..specs.len()).filter(has_edge).any(is_leaving);
                assert!(waits, "nothing keeps {index} from stopping");
            }
            State::Stopped { .. } => {
                let is_down = |it: usize| machine.status(it).state != State::Running;
                let last_attempt = status.hook.is_some() && seen.waits_until.is_none();
                let excused =
                    seen.held || seen.removed || last_attempt || seen.waits_until >= Some(now);
                let needs =
                    |edge: &Edge| edge.kind == EdgeKind::Needs || !specs[edge.index].optional;
                let collects = |it: usize| {
                    self.seen[it].in_hook
                        && self.edges(it, EdgeKind::Collects).any(|it| it == index)
                };
                let waits =
                    specs[index].edges.iter().any(|edge| needs(edge) && is_down(edge.index))
                        || specs[index].optional && (0..specs.len()).any(collects);
                assert!(excused || waits, "nothing keeps {index} from starting");
            }
            _ => {}
        }
    }

    /// Once the trouble is over, everything that can run does, with all that it can collect.
    pub fn check_calm(&mut self, machine: &Machine<Failure>) {
        self.kinds.insert("calm");
        assert!(self.open_requests.is_empty(), "unanswered: {:?}", self.open_requests);
        assert_eq!(machine.progress(), Progress::Ready);
        for (index, seen) in self.seen.iter().enumerate() {
            let can_run = self.edges(index, EdgeKind::Needs).all(|it| self.seen[it].offered);
            assert!(seen.offered || seen.removed || !can_run, "{index} is still down");
            let running = self.edges(index, EdgeKind::Collects).filter(|&it| self.seen[it].offered);
            let expected: Vec<_> = running.map(|it| (it, self.seen[it].epoch)).collect();
            assert!(!seen.offered || seen.collected == expected, "{index} has stale contributions");
        }
    }

    pub fn finish(self, machine: &Machine<Failure>, now: Instant) -> BTreeSet<&'static str> {
        assert!(self.open_requests.is_empty(), "unanswered: {:?}", self.open_requests);
        assert!(self.seen.iter().all(|seen| !seen.alive && !seen.offered), "{:?}", self.seen);
        assert!(self.untold.is_empty(), "failures that no event told of: {:?}", self.untold);
        // A stop that was under way has its own `stop_timeout` here, which is under ten seconds.
        let overrun = now.saturating_duration_since(machine.cutoff().unwrap());
        assert!(overrun <= Duration::from_secs(10), "the shutdown ended {overrun:?} late");
        self.kinds
    }
}

type Summary =
    (Discriminant<State>, Option<Discriminant<Reason<Failure>>>, Option<Hook>, bool, u64, u32);

fn summary(machine: &Machine<Failure>, index: usize) -> Summary {
    let it = machine.status(index);
    (
        discriminant(&it.state),
        it.cause.map(discriminant),
        it.hook,
        it.down,
        it.generation,
        it.attempts,
    )
}
