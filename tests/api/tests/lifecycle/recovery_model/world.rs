//! One random case.

use std::time::Duration;

use fastrand::Rng;
use kernel::{FailurePolicy, Phase, Restart, Schedule};

pub const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];

#[derive(Debug)]
pub struct World {
    pub seed: u64,
    /// Edges point to earlier entries.
    pub parts: Vec<Part>,
    pub policy: FailurePolicy,
    pub schedule: Schedule,
    /// What every time is a multiple of.
    pub tick: Duration,
    /// How likely each hook or task is to fail.
    pub fragility: f64,
    /// Most parts have `retry`, and often die while their dependents are being built.
    pub stormy: bool,
    /// In ticks. Either the shutdown comes then, or nothing fails from then on.
    pub horizon: u32,
    pub calms_down: bool,
    /// In ticks. `None` leaves every hook its whole deadline, and so every turn its order.
    pub shutdown_timeout: Option<u32>,
}

#[derive(Debug)]
pub struct Part {
    pub phase: Phase,
    pub optional: bool,
    pub constructed: bool,
    pub retry: Option<Restart>,
    pub restart: Option<Restart>,
    pub depends_on: Vec<usize>,
    pub wants: Vec<usize>,
    pub collects_from: Vec<usize>,
}

/// Every hook's deadline, in ticks.
pub const DEADLINE: u32 = 2000;

impl World {
    pub fn generate(seed: u64, real_time: bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let tick = Duration::from_micros(if real_time { 10 } else { 1000 });
        let mut phases: Vec<_> = (0..rng.usize(1..=NAMES.len()))
            .map(|_| Phase::ALL[rng.usize(0..5).div_ceil(2)])
            .collect();
        phases.sort();
        let collector = rng.usize(..phases.len() + 2);
        let (stormy, mut parts) = (rng.u8(0..4) == 0, Vec::new());
        for (index, phase) in phases.into_iter().enumerate() {
            parts.push(Part::generate(rng, phase, &parts, index == collector, stormy, tick));
        }
        Self {
            seed,
            parts,
            policy: pick(rng, [FailurePolicy::FailFast, FailurePolicy::Degrade]),
            schedule: pick(rng, [Schedule::Rounds, Schedule::Sequential, Schedule::Eager]),
            tick,
            fragility: pick(rng, [0.0, 0.1, 0.3]),
            stormy,
            horizon: rng.u32(0..8000),
            calms_down: rng.bool(),
            shutdown_timeout: (!real_time && rng.u8(0..3) == 0).then(|| rng.u32(500..5000)),
        }
    }

    /// Whether `part` holds a value of `leader`, directly or not.
    pub fn follows(&self, part: usize, leader: usize) -> bool {
        let Part { depends_on, collects_from, .. } = &self.parts[part];
        depends_on
            .iter()
            .chain(collects_from)
            .any(|&next| next == leader || self.follows(next, leader))
    }
}

impl Part {
    fn generate(
        rng: &mut Rng,
        phase: Phase,
        earlier: &[Part],
        collects: bool,
        stormy: bool,
        tick: Duration,
    ) -> Self {
        let optional = phase != Phase::Foundation && rng.bool();
        let constructed = collects || rng.u8(0..5) > 0;
        let mut rule = |odds| {
            let rule = Restart::forever().backoff(tick * 100, tick * 800);
            let limited = rule.limit(rng.u32(0..3), Duration::MAX);
            (constructed && rng.f64() < odds).then(|| pick(rng, [rule, rule, limited]))
        };
        let (retry, restart) = (rule(if stormy { 0.8 } else { 0.3 }), rule(0.75));
        let (mut depends_on, mut wants, mut collects_from) = (Vec::new(), Vec::new(), Vec::new());
        for (index, other) in earlier.iter().enumerate() {
            let may_hold = restart.is_some() || other.restart.is_none();
            match rng.u8(0..8) {
                0..=2 if may_hold && (optional || !other.optional) => depends_on.push(index),
                0..=3 => wants.push(index),
                _ => {}
            }
            if collects && may_hold && other.constructed && rng.u8(0..3) > 0 {
                collects_from.push(index);
            }
        }
        Self { phase, optional, constructed, retry, restart, depends_on, wants, collects_from }
    }
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
