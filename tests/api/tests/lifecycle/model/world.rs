//! One random case.

use fastrand::Rng;
use kernel::{FailurePolicy, Phase, Schedule};

use super::Time;
use crate::script::Break;

/// Every hook's deadline, and that of a subsystem's tasks.
pub const DEADLINE: Time = 2000;

#[derive(Clone, Debug)]
pub struct World {
    /// Edges point to earlier entries.
    pub parts: Vec<Part>,
    pub policy: FailurePolicy,
    pub schedule: Schedule,
    pub drain_delay: Time,
    /// Zero is before the boot. Otherwise odd, whereas every duration is even.
    pub request: Time,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub name: &'static str,
    pub phase: Phase,
    pub optional: bool,
    /// In the constructor form, whose constructor does what `start` says.
    pub constructed: bool,
    pub depends_on: Vec<usize>,
    pub wants: Vec<usize>,
    pub initialize: Act,
    pub start: Act,
    pub stop: Act,
    /// Takes no time: when a removal lets the boot go on is not specified.
    pub discard: Act,
    /// Spawned as `start` succeeds.
    pub task: Option<Task>,
}

/// Waits, then returns `Ok` or breaks.
#[derive(Clone, Copy, Debug)]
pub struct Act(pub Time, pub Option<Break>);

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Endless,
    /// Ends this long after it is signalled.
    Graceful(Time),
    Fails(Time, Break),
}

impl World {
    pub fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut names = ["a", "b", "c", "d", "e", "f", "g", "h"];
        rng.shuffle(&mut names);
        let count = rng.usize(1..=names.len());
        let mut phases: Vec<_> =
            (0..count).map(|_| Phase::ALL[rng.usize(0..5).div_ceil(2)]).collect();
        phases.sort();
        let fragility = pick(rng, [0.0, 0.03, 0.1]);
        let constructed_share = pick(rng, [0.0, 0.3, 0.7, 1.0]);
        let mut parts = Vec::new();
        for (name, phase) in names.into_iter().zip(phases) {
            parts.push(Part::generate(rng, name, phase, &parts, (fragility, constructed_share)));
        }
        let horizon = pick(rng, [0, 400, 800, 800, 2000, 2000, 2000, 4000]) * count as Time;
        Self {
            parts,
            policy: pick(
                rng,
                [FailurePolicy::FailFast, FailurePolicy::Degrade, FailurePolicy::Degrade],
            ),
            schedule: pick(rng, [Schedule::Rounds, Schedule::Sequential, Schedule::Eager]),
            drain_delay: pick(rng, [0, 300]),
            request: if horizon == 0 && rng.bool() { 0 } else { rng.u64(0..=horizon) | 1 },
        }
    }
}

impl Part {
    fn generate(
        rng: &mut Rng,
        name: &'static str,
        phase: Phase,
        earlier: &[Part],
        (fragility, constructed_share): (f64, f64),
    ) -> Self {
        let optional = phase != Phase::Foundation && rng.bool();
        let (mut depends_on, mut wants) = (Vec::new(), Vec::new());
        for (index, other) in earlier.iter().enumerate() {
            match rng.u8(0..8) {
                0 | 1 if optional || !other.optional => depends_on.push(index),
                0..=2 => wants.push(index),
                _ => {}
            }
        }
        let odds = if optional { fragility * 3.0 } else { fragility };
        let mut act = || {
            let time = if rng.u8(0..8) == 0 { 0 } else { even(rng, 600) };
            Act(time, (rng.f64() < odds).then(|| pick(rng, Break::ALL)))
        };
        let (initialize, start, stop) = (act(), act(), act());
        let abrupt = pick(rng, [Break::Error, Break::Panic]);
        let discard = Act(0, (rng.f64() < odds).then_some(abrupt));
        let task = match rng.u8(0..4) {
            _ if rng.f64() < odds => Some(Task::Fails(even(rng, 4000), abrupt)),
            _ if rng.f64() < odds => Some(Task::Graceful(DEADLINE + 2)),
            0 => Some(Task::Endless),
            1 => Some(Task::Graceful(even(rng, 600))),
            _ => None,
        };
        Self {
            name,
            phase,
            optional,
            constructed: rng.f64() < constructed_share,
            depends_on,
            wants,
            initialize,
            start,
            stop,
            discard,
            task,
        }
    }

    pub fn edges(&self) -> impl Iterator<Item = usize> {
        self.depends_on.iter().chain(&self.wants).copied()
    }
}

fn even(rng: &mut Rng, most: Time) -> Time {
    rng.u64(1..=most / 2) * 2
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
