//! The model: arithmetic on times, sharing no code with the kernel.
//!
//! It lays the boot out as if nothing ended it, finds the first moment at which something does,
//! cuts the boot off there, and lays out the teardown.

use kernel::{FailurePolicy, Phase, Schedule, Stage};

use super::world::{Act, DEADLINE, Task, World};
use super::{Ending, Time, Trace};
use crate::script::Break;

const NEVER: Time = Time::MAX;

/// A hook, or a task that fails.
#[derive(Clone, Copy)]
struct Span {
    part: usize,
    stage: Stage,
    began: Time,
    ended: Time,
    broke: Option<Break>,
}

impl Span {
    fn of(part: usize, stage: Stage, began: Time, Act(time, broke): Act) -> Self {
        let time = if broke == Some(Break::Hang) { DEADLINE } else { time };
        Self { part, stage, began, ended: began + time, broke }
    }
}

struct Model<'a> {
    world: &'a World,
    order: Vec<usize>,
    /// In an order in which a cause comes before its effects.
    boot: Vec<Span>,
    /// When each part is removed, and the place in `boot` of the failure that does it.
    removal: Vec<(Time, usize)>,
    trace: Trace,
    failed: bool,
}

/// `None` if two unrelated things happen at one instant and their order matters.
pub fn run(world: &World) -> Option<Trace> {
    let mut model = Model {
        world,
        order: plan(world),
        boot: Vec::new(),
        removal: vec![(NEVER, 0); world.parts.len()],
        trace: Trace::default(),
        failed: false,
    };
    let initialized = model.initialize();
    let ready = Phase::ALL.iter().fold(initialized, |time, &phase| model.start(phase, time));
    model.end(ready)
}

/// By phase, then always the smallest name whose edges are all placed.
fn plan(world: &World) -> Vec<usize> {
    let mut order = Vec::new();
    while let Some((next, _)) = (world.parts.iter().enumerate())
        .filter(|(i, part)| !order.contains(i) && part.edges().all(|edge| order.contains(&edge)))
        .min_by_key(|(_, part)| (part.phase, part.name))
    {
        order.push(next);
    }
    order
}

impl Model<'_> {
    fn tolerated(&self, part: usize) -> bool {
        self.world.policy == FailurePolicy::Degrade && self.world.parts[part].optional
    }

    fn is_removed(&self, part: usize) -> bool {
        self.removal[part].0 != NEVER
    }

    /// In the long form, and depending on a constructor.
    fn is_deferred(&self, part: usize) -> bool {
        let parts = &self.world.parts;
        let waits = |&edge: &usize| parts[edge].constructed || self.is_deferred(edge);
        !parts[part].constructed && parts[part].depends_on.iter().any(waits)
    }

    fn members(&self, phase: Phase) -> Vec<usize> {
        self.order.iter().copied().filter(|&part| self.world.parts[part].phase == phase).collect()
    }

    /// Runs the hooks of `parts` side by side, and returns when the last has ended.
    fn round(&mut self, parts: &[usize], stage: Stage, began: Time) -> Time {
        let first = self.boot.len();
        for &index in parts {
            let part = &self.world.parts[index];
            let mut began = began;
            if stage == Stage::Start && self.is_deferred(index) {
                let initialize = Span::of(index, Stage::Initialize, began, part.initialize);
                self.boot.push(initialize);
                began = initialize.ended;
                if initialize.broke.is_some() {
                    continue;
                }
            }
            let act = if stage == Stage::Start { part.start } else { part.initialize };
            self.boot.push(Span::of(index, stage, began, act));
        }
        let ended = self.boot[first..].iter().map(|span| span.ended).max().unwrap_or(began);
        for place in first..self.boot.len() {
            let Span { part, broke, .. } = self.boot[place];
            if broke.is_some() && self.tolerated(part) {
                self.remove(part, (ended, self.boot.len() - 1));
            }
        }
        ended
    }

    fn remove(&mut self, part: usize, when: (Time, usize)) {
        self.removal[part] = self.removal[part].min(when);
        for other in 0..self.world.parts.len() {
            if self.world.parts[other].depends_on.contains(&part) {
                self.remove(other, when);
            }
        }
    }

    fn one(&mut self, part: usize, stage: Stage, began: Time) -> Time {
        if self.is_removed(part) { began } else { self.round(&[part], stage, began) }
    }

    fn initialize(&mut self) -> Time {
        let mut early = self.order.clone();
        early.retain(|&part| !self.world.parts[part].constructed && !self.is_deferred(part));
        early.into_iter().fold(0, |time, part| self.one(part, Stage::Initialize, time))
    }

    fn start(&mut self, phase: Phase, mut time: Time) -> Time {
        let (parts, mut waiting) = (&self.world.parts, self.members(phase));
        if phase == Phase::Foundation || self.world.schedule == Schedule::Sequential {
            return waiting.into_iter().fold(time, |time, part| self.one(part, Stage::Start, time));
        }
        if self.world.schedule == Schedule::Eager {
            let mut ends = vec![time; parts.len()];
            for part in waiting {
                let began = parts[part].edges().map(|edge| ends[edge]).fold(time, Time::max);
                ends[part] = self.one(part, Stage::Start, began);
            }
            return ends.into_iter().fold(time, Time::max);
        }
        while !waiting.is_empty() {
            let is_ready = |&part: &usize| parts[part].edges().all(|edge| !waiting.contains(&edge));
            let ready: Vec<_> = waiting.iter().copied().filter(is_ready).collect();
            // What was removed passes its place in the order on, and takes no round.
            if let Some(&removed) = ready.iter().find(|&&part| self.is_removed(part)) {
                waiting.retain(|&part| part != removed);
            } else {
                time = self.round(&ready, Stage::Start, time);
                waiting.retain(|part| !ready.contains(part));
            }
        }
        time
    }

    fn record(&mut self, span: Span, fatal: bool) {
        let name = self.world.parts[span.part].name;
        if !matches!(span.stage, Stage::Task | Stage::Drain) {
            self.trace.hooks.insert((name, span.stage), (span.began, span.ended));
        }
        if let Some(how) = span.broke {
            self.trace.failures.insert((name, span.stage, how));
            self.failed |= fatal;
        }
    }

    fn failing_task(&self, start: &Span) -> Option<Span> {
        let Some(Task::Fails(time, how)) = self.world.parts[start.part].task else { return None };
        (start.stage == Stage::Start && start.broke.is_none())
            .then(|| Span::of(start.part, Stage::Task, start.ended, Act(time, Some(how))))
    }

    /// Whether `earlier` has to end before `later`, which follows it in `boot`, can begin.
    fn precedes(&self, earlier: &Span, later: &Span) -> bool {
        let parts = &self.world.parts;
        fn reaches(world: &World, from: usize, to: usize) -> bool {
            world.parts[from].edges().any(|edge| edge == to || reaches(world, edge, to))
        }
        (earlier.stage == Stage::Initialize && !self.is_deferred(earlier.part))
            || earlier.part == later.part
            || self.world.schedule == Schedule::Sequential
            || parts[earlier.part].phase == Phase::Foundation
            || parts[earlier.part].phase < parts[later.part].phase
            || reaches(self.world, later.part, earlier.part)
    }

    fn end(mut self, ready: Time) -> Option<Trace> {
        let tasks: Vec<_> = self.boot.iter().filter_map(|span| self.failing_task(span)).collect();
        let spans: Vec<_> = self.boot.iter().chain(&tasks).copied().collect();
        let is_fatal = |span: &Span| span.broke.is_some() && !self.tolerated(span.part);
        let culprit = (0..spans.len())
            .filter(|&place| is_fatal(&spans[place]) && spans[place].ended < self.world.request)
            .min_by_key(|&place| spans[place].ended);
        let halt = culprit.map_or(self.world.request, |place| spans[place].ended);

        // Hooks that take no time share the instant of the halt, and causality orders them.
        let mut done = vec![false; spans.len()];
        for (place, span) in spans.iter().enumerate() {
            done[place] = match culprit {
                Some(culprit) if span.ended == halt && place != culprit => {
                    let (a, b) = (&spans[place.min(culprit)], &spans[place.max(culprit)]);
                    if b.stage == Stage::Task || !self.precedes(a, b) {
                        return None;
                    }
                    place < culprit
                }
                _ => span.ended < halt || culprit == Some(place),
            };
            let follows = |culprit: usize| place > culprit && self.precedes(&spans[culprit], span);
            let in_flight = !done[place] && span.stage != Stage::Task;
            if done[place] {
                self.record(*span, !self.tolerated(span.part));
            } else if in_flight && span.began < halt {
                self.record(Span { ended: halt, broke: None, ..*span }, false);
            } else if in_flight && span.began == halt && !culprit.is_none_or(follows) {
                // Its round may have begun with the culprit, or only after the culprit's.
                if spans[culprit?].began == halt || self.world.schedule == Schedule::Eager {
                    return None;
                }
            }
        }
        let succeeded = |part: usize, stage| {
            let is_it = |span: &Span| (span.part, span.stage, span.broke) == (part, stage, None);
            spans.iter().zip(&done).any(|(span, &done)| done && is_it(span))
        };

        self.trace.came_up = ready < halt;
        let mut time = halt + if self.trace.came_up { self.world.drain_delay } else { 0 };
        for &phase in Phase::ALL.iter().rev() {
            let eager = self.world.schedule == Schedule::Eager && phase != Phase::Foundation;
            let mut may_stop = vec![time; self.world.parts.len()];
            for index in self.members(phase).into_iter().rev() {
                let part = &self.world.parts[index];
                let mut turn = if eager { may_stop[index] } else { time };
                if succeeded(index, Stage::Start) {
                    turn = self.stop(index, turn, halt, &tasks)?;
                } else if succeeded(index, Stage::Initialize) {
                    let (at, cause) = self.removal[index];
                    let early = at < halt || at == halt && culprit.is_some_and(|it| cause < it);
                    let began = if early { at } else { turn };
                    self.record(Span::of(index, Stage::Discard, began, part.discard), !early);
                }
                part.edges().for_each(|edge| may_stop[edge] = may_stop[edge].max(turn));
                time = time.max(turn);
            }
        }
        self.trace.ended_at = time;
        self.trace.ending = match (self.failed, self.trace.came_up) {
            (true, _) => Ending::Failed,
            (false, true) => Ending::Clean,
            (false, false) => Ending::Interrupted,
        };
        Some(self.trace)
    }

    /// Drains and stops a part whose turn has come, and returns when that has ended.
    fn stop(&mut self, index: usize, mut time: Time, halt: Time, tasks: &[Span]) -> Option<Time> {
        match tasks.iter().find(|task| task.part == index && task.ended > halt) {
            Some(task) if task.ended == time => return None,
            Some(&task) if task.ended < time => self.record(task, true),
            _ => {}
        }
        let part = &self.world.parts[index];
        if let Some(Task::Graceful(linger)) = part.task {
            let act = Act(linger, (linger > DEADLINE).then_some(Break::Hang));
            let drain = Span::of(index, Stage::Drain, time, act);
            self.record(drain, true);
            time = drain.ended;
        }
        let stop = Span::of(index, Stage::Stop, time, part.stop);
        self.record(stop, true);
        Some(stop.ended)
    }
}
