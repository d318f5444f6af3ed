//! Keys: opens, closes, leases, evictions, reconciles, failures, restarts of what they depend on and
//! the shutdown, in any order. Each opening of a key is a real machine, as it is in a kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kernel_core::machine::{
    Edge, EdgeKind, Effect, Initialize, Input, KeyEffect, KeyInput, KeyLimits, KeyRefusal, Keys,
    Machine, Outcome, Progress, Shape, Spec, Usage,
};
use kernel_core::{Phase, Schedule};

use crate::world::Failure;

pub const KINDS: [&str; 8] =
    ["calm", "cancelled", "evicted", "failed", "full", "idle", "reopened", "resumed"];
const NAMES: u8 = 8;
const TIMEOUT: Duration = Duration::from_secs(25);

/// One opening of a key. `name` stands for the values that it was built with.
struct Opening {
    name: u8,
    machine: Machine<Failure>,
    published: bool,
    closing: Option<Instant>,
    draining: bool,
    leases: usize,
    used: Instant,
}

/// What the table keeps under a key's number.
#[derive(Default)]
struct Entry {
    name: u8,
    waiters: usize,
    declared: bool,
    opening: Option<u64>,
}

enum Due {
    Input(u64, Input<Failure>),
    Release(u64),
    Act,
    Resume,
    Calm,
    Shutdown,
}

struct World {
    rng: Rng,
    now: Instant,
    limits: KeyLimits,
    shape: Arc<Shape>,
    keys: Keys<Failure>,
    numbers: BTreeMap<u8, usize>,
    entries: BTreeMap<usize, Entry>,
    openings: BTreeMap<u64, Opening>,
    due: BTreeMap<(Instant, u64), Due>,
    ids: u64,
    running: bool,
    calm: bool,
    ended: bool,
    kinds: BTreeSet<&'static str>,
}

fn shape() -> Arc<Shape> {
    let spec = |index: usize| Spec {
        name: ["store", "worker"][index],
        runs: true,
        phase: Phase::Services,
        optional: false,
        tolerated: false,
        follows: false,
        cancel_dependents: false,
        initialize: Initialize::Never,
        init_timeout: TIMEOUT,
        start_timeout: TIMEOUT,
        stop_timeout: TIMEOUT,
        edges: (0..index).map(|index| Edge { index, kind: EdgeKind::Needs }).collect(),
    };
    Arc::new(Shape::new([spec(0), spec(1)].into(), Schedule::Eager, TIMEOUT))
}

pub fn run(seed: u64) -> BTreeSet<&'static str> {
    let mut rng = Rng::with_seed(seed);
    let idle_timeout = rng.bool().then(|| Duration::from_millis(rng.u64(1..5000)));
    let limits = KeyLimits { max_open: rng.usize(1..6), idle_timeout };
    let (numbers, entries, openings, due, kinds) = Default::default();
    let mut world = World {
        keys: Keys::new(limits, rng.fork()),
        now: Instant::now(),
        shape: shape(),
        ids: 0,
        running: false,
        calm: false,
        ended: false,
        rng,
        limits,
        numbers,
        entries,
        openings,
        due,
        kinds,
    };
    let span = [300, 5_000, 100_000][world.rng.usize(..3)];
    world.schedule(50, Due::Resume);
    (0..world.rng.u8(..40)).for_each(|_| world.schedule(span, Due::Act));
    let end = if world.rng.bool() { Due::Calm } else { Due::Shutdown };
    world.due.insert((world.now + Duration::from_millis(span), u64::MAX), end);
    for _ in 0..100_000 {
        if !world.advance() {
            assert!(world.openings.is_empty() && world.entries.values().all(|it| it.waiters == 0));
            assert!(world.entries.is_empty(), "a key is remembered for good");
            return world.kinds;
        }
        world.check();
    }
    panic!("it never ended");
}

impl World {
    fn schedule(&mut self, longest_millis: u64, due: Due) {
        self.ids += 1;
        let wait = Duration::from_millis(self.rng.u64(..longest_millis));
        self.due.insert((self.now + wait, self.ids), due);
    }

    /// Returns whether anything was left to happen.
    fn advance(&mut self) -> bool {
        let next = self.due.first_key_value().map(|(&(at, _), _)| at);
        let own =
            self.openings.iter().filter_map(|(&id, it)| Some((it.machine.next_timer()?, Some(id))));
        let timer = own.chain(self.keys.next_timer().map(|at| (at, None))).min();
        if let Some((at, id)) = timer.filter(|&(at, _)| next.is_none_or(|next| at < next)) {
            self.now = self.now.max(at);
            match id {
                Some(id) => self.feed(id, Input::Timer),
                None => self.change(None, |keys, usage| keys.tick(usage)),
            }
            return true;
        }
        let Some(((at, _), due)) = self.due.pop_first() else {
            if !self.ended {
                self.check_calm();
                self.schedule(1, Due::Shutdown);
            }
            return !self.ended;
        };
        self.now = at;
        match due {
            Due::Input(id, input) => self.feed(id, input),
            Due::Release(id) => {
                let Some(opening) = self.openings.get_mut(&id) else { return true };
                (opening.leases, opening.used) = (opening.leases - 1, at);
                self.feed(id, Input::Timer);
            }
            Due::Act => self.act(),
            Due::Resume if self.ended => {}
            Due::Resume => {
                self.running = true;
                self.change(None, |keys, usage| keys.resume(usage));
            }
            Due::Calm => self.calm = true,
            Due::Shutdown => {
                self.change(None, |keys, usage| keys.end(usage));
                self.ended = true;
                self.suspend();
                (0..3).for_each(|_| self.schedule(100, Due::Act));
            }
        }
        true
    }

    fn suspend(&mut self) {
        self.running = false;
        self.change(None, |keys, usage| keys.suspend(usage));
        assert!(
            self.openings.values().all(|it| it.closing.is_some()),
            "a key outlives what it needs"
        );
    }

    fn act(&mut self) {
        let name = self.rng.u8(..NAMES);
        let known = self.numbers.get(&name).copied();
        match (self.rng.u8(..16), known) {
            (0 | 1, Some(number)) => self.handle(number, KeyInput::Close),
            (2, Some(number)) => self.handle(number, KeyInput::Rebuild),
            (3 | 4, Some(number)) => {
                let failure = Input::TaskFailed { index: 1, epoch: 1, failure: Failure(0) };
                self.entries[&number]
                    .opening
                    .into_iter()
                    .zip([failure])
                    .for_each(|(id, it)| self.feed(id, it));
            }
            (5 | 6, _) => self.reconcile(),
            (7, _) if self.running => {
                self.kinds.insert("resumed");
                self.suspend();
                self.schedule(3000, Due::Resume);
            }
            _ => {
                let number = self.number_of(name);
                self.entries.get_mut(&number).unwrap().waiters += 1;
                self.handle(number, KeyInput::Open);
            }
        }
    }

    fn reconcile(&mut self) {
        let count = self.rng.usize(..=self.limits.max_open);
        let names: BTreeSet<_> = (0..count).map(|_| self.rng.u8(..NAMES)).collect();
        for declared in [false, true] {
            for name in (0..NAMES).filter(|name| names.contains(name) == declared) {
                let number = self.number_of(name);
                self.entries.get_mut(&number).unwrap().declared = declared;
                self.handle(number, KeyInput::Declare(declared));
            }
        }
    }

    fn number_of(&mut self, name: u8) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            let number = self.keys.insert();
            assert!(self.entries.insert(number, Entry { name, ..Entry::default() }).is_none());
            number
        })
    }

    fn handle(&mut self, number: usize, input: KeyInput<Failure>) {
        self.change(Some(number), |keys, usage| keys.handle(usage, number, input));
    }

    fn idle_since(&self, number: usize) -> Option<Instant> {
        let (entry, is_idle) =
            (&self.entries[&number], |it: &&Opening| it.published && it.leases == 0);
        self.openings
            .get(&entry.opening?)
            .filter(is_idle)
            .filter(|_| !entry.declared)
            .map(|it| it.used)
    }

    /// `subject` is the key that the input is about.
    fn change(
        &mut self,
        subject: Option<usize>,
        input: impl FnOnce(&mut Keys<Failure>, Usage<'_>),
    ) {
        let idle: BTreeMap<_, _> =
            self.entries.keys().filter_map(|&it| Some((it, self.idle_since(it)?))).collect();
        input(
            &mut self.keys,
            Usage { now: self.now, idle_since: &|number| idle.get(&number).copied() },
        );
        let mut inputs = Vec::new();
        while let Some((number, effect)) = self.keys.next_effect() {
            inputs.extend(self.carry_out(number, effect, subject == Some(number)));
        }
        inputs.into_iter().for_each(|(id, input)| self.feed(id, input));
    }

    fn carry_out(
        &mut self,
        number: usize,
        effect: KeyEffect<Failure>,
        is_subject: bool,
    ) -> Option<(u64, Input<Failure>)> {
        let idlest = self.entries.keys().filter_map(|&it| self.idle_since(it)).min();
        let (idle_since, now) = (self.idle_since(number), self.now);
        let entry = self.entries.get_mut(&number).expect("it was forgotten");
        match effect {
            KeyEffect::Open => {
                assert!(self.running, "it opens while what it needs is down");
                assert!(
                    self.openings.values().all(|it| it.name != entry.name),
                    "two openings overlap"
                );
                self.ids += 1;
                entry.opening = Some(self.ids);
                let machine = Machine::new(self.shape.clone(), now, self.rng.fork());
                let (name, closing) = (entry.name, None);
                let opening = Opening {
                    name,
                    machine,
                    published: false,
                    closing,
                    draining: false,
                    leases: 0,
                    used: now,
                };
                self.openings.insert(self.ids, opening);
                self.kinds.extend(entry.declared.then_some("reopened"));
                return Some((self.ids, Input::Timer));
            }
            KeyEffect::Close => {
                if self.running && !is_subject {
                    assert!(idle_since.is_some() && idle_since == idlest, "it is not the idlest");
                    let timed_out = self
                        .limits
                        .idle_timeout
                        .zip(idle_since)
                        .is_some_and(|(limit, since)| since + limit <= now);
                    self.kinds.insert(if timed_out { "idle" } else { "evicted" });
                }
                let id = entry.opening.expect("it has no opening");
                let opening = self.openings.get_mut(&id).unwrap();
                assert!(opening.closing.replace(now).is_none(), "it is closed twice");
                opening.published = false;
                return Some((id, Input::Shutdown { cutoff: now + TIMEOUT }));
            }
            KeyEffect::Answer(Ok(())) => {
                let (id, waiters) =
                    (entry.opening.expect("it has no opening"), std::mem::take(&mut entry.waiters));
                let opening = self.openings.get_mut(&id).unwrap();
                assert!(opening.published, "a lease on a key that is not open");
                opening.leases += waiters;
                (0..waiters).for_each(|_| self.schedule(3000, Due::Release(id)));
            }
            KeyEffect::Answer(Err(refusal)) => {
                entry.waiters = 0;
                self.kinds.insert(match refusal {
                    KeyRefusal::Full if idlest.is_some() && !entry.declared => {
                        panic!("full, with a key that is idle")
                    }
                    KeyRefusal::Full => "full",
                    KeyRefusal::Failed(_) => "failed",
                    KeyRefusal::Closed | KeyRefusal::ShuttingDown => "cancelled",
                });
            }
            KeyEffect::Forget => {
                assert!(entry.opening.is_none() && entry.waiters == 0, "it is forgotten too soon");
                self.numbers.remove(&entry.name);
                self.entries.remove(&number);
            }
        }
        None
    }

    /// Drives one opening's machine, and tells the table what a kernel would.
    fn feed(&mut self, id: u64, input: Input<Failure>) {
        let (now, mut later) = (self.now, Vec::new());
        let Some(opening) = self.openings.get_mut(&id) else { return };
        opening.machine.handle(now, input);
        while let Some(effect) = opening.machine.next_effect() {
            let slow = !self.calm && self.rng.u8(..12) == 0;
            let fails = !self.calm && self.rng.u8(..12) == 0;
            later.push((
                if slow { 20_000 } else { 20 },
                match effect {
                    Effect::Run { index, epoch, .. } => {
                        let outcome =
                            if fails { Outcome::Failed(Failure(0)) } else { Outcome::Succeeded };
                        Input::HookEnded {
                            index,
                            epoch,
                            outcome,
                            at: now,
                            longest_poll: Duration::ZERO,
                            has_value: !fails,
                        }
                    }
                    Effect::Stop { index, .. } => Input::Stopped { index, stuck: false },
                    _ => continue,
                },
            ));
        }
        let (number, progress) = (self.numbers[&opening.name], opening.machine.progress());
        let report = match progress {
            Progress::Ready if !opening.published && opening.closing.is_none() => {
                (opening.published, opening.used) = (true, now);
                Some(KeyInput::Opened)
            }
            Progress::Draining if opening.closing.is_none() => Some(KeyInput::Failed(Failure(0))),
            Progress::Draining
                if opening.leases == 0 && !std::mem::replace(&mut opening.draining, true) =>
            {
                later.push((1, Input::StopAll));
                None
            }
            Progress::Finished => {
                self.openings.remove(&id);
                self.entries.get_mut(&number).unwrap().opening = None;
                Some(KeyInput::Closed)
            }
            _ => None,
        };
        later.into_iter().for_each(|(wait, input)| self.schedule(wait, Due::Input(id, input)));
        report.into_iter().for_each(|input| self.handle(number, input));
    }

    fn check(&self) {
        let counts = |it: &&Opening| {
            it.closing.is_none_or(|since| self.now < since + Duration::from_secs(1))
        };
        assert!(
            self.openings.values().filter(counts).count() <= self.limits.max_open,
            "too many are open"
        );
        let open = self.openings.values().filter(|it| it.published).count();
        assert_eq!(self.keys.open_count(), open);
    }

    fn check_calm(&mut self) {
        self.kinds.insert("calm");
        for (&number, entry) in &self.entries {
            let is_open = entry.opening.is_some_and(|id| self.openings[&id].published);
            assert!(is_open && entry.waiters == 0, "{} is neither open nor forgotten", entry.name);
            assert!(self.limits.idle_timeout.is_none() || self.idle_since(number).is_none());
        }
    }
}
