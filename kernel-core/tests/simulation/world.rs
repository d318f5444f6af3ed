//! Plays the driver and users' code: answers each effect after a random time, and causes trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kernel_core::machine::{
    self, Action, CANCEL_GRACE, Effect, Hook, Initialize, Input, Machine, Outcome, Progress,
    Request, Shape,
};

use crate::graph::{self, Rules};
use crate::observer::Observer;

/// With a number of its own, or 0 for a timeout.
#[derive(Clone, Debug)]
pub struct Failure(pub u64);

impl machine::Failure for Failure {
    fn timeout(_: &'static str, _: Hook, _: Duration) -> Self {
        Self(0)
    }
}

/// What happens at a later time.
enum Due {
    Input(Input<Failure>),
    /// The end of the hook of this subsystem and epoch, unless it was cancelled first.
    Hook(usize, u64, Outcome<Failure>),
    Trouble,
    /// No more trouble, and every hold is lifted.
    Calm,
    Shutdown,
}

struct World {
    rng: Rng,
    shape: Arc<Shape>,
    rules: Vec<Rules>,
    shutdown_timeout: Duration,
    machine: Machine<Failure>,
    observer: Observer,
    now: Instant,
    /// The number breaks ties.
    due: BTreeMap<(Instant, u64), Due>,
    /// The hooks in flight, each with whether it can be cancelled.
    hooks: BTreeMap<(usize, u64), bool>,
    /// One in this many hooks and stops goes wrong.
    odds: Option<u8>,
    ids: u64,
    draining: bool,
}

pub fn run(seed: u64) -> BTreeSet<&'static str> {
    let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
    let graph::Graph { shape, rules, shutdown_timeout } = graph::random(&mut rng);
    let shape = Arc::new(shape);
    let mut world = World {
        machine: Machine::new(shape.clone(), now, rng.fork()),
        observer: Observer::new(shape.clone(), rules.clone(), shutdown_timeout == graph::AMPLE),
        odds: Some(rng.u8(4..60)),
        due: BTreeMap::new(),
        hooks: BTreeMap::new(),
        ids: 0,
        draining: false,
        rng,
        shape,
        rules,
        shutdown_timeout,
        now,
    };
    let span = Duration::from_millis([500, 5_000, 120_000][world.rng.usize(..3)]);
    for _ in 0..world.rng.u8(..16) {
        let wait = span.mul_f64(world.rng.f64());
        world.schedule(wait, Due::Trouble);
    }
    let end = if world.rng.bool() { Due::Calm } else { Due::Shutdown };
    world.schedule(span, end);
    world.feed(Input::Timer);
    for _ in 0..100_000 {
        if world.machine.progress() == Progress::Finished {
            return world.observer.finish(&world.machine, world.now);
        }
        world.advance();
    }
    panic!("it never ended");
}

impl World {
    fn schedule(&mut self, wait: Duration, due: Due) {
        self.ids += 1;
        self.due.insert((self.now + wait, self.ids), due);
    }

    /// Often no time at all, so that things happen at one instant.
    fn delay(&mut self) -> Duration {
        let longest = [1, 1, 50, 900][self.rng.usize(..4)];
        Duration::from_millis(self.rng.u64(..longest))
    }

    fn goes_wrong(&mut self) -> bool {
        self.odds.is_some_and(|odds| self.rng.u8(..odds) == 0)
    }

    fn advance(&mut self) {
        let next = self.due.first_key_value().map(|(&(at, _), _)| at);
        let timer = self.machine.next_timer();
        if let Some(at) =
            timer.filter(|&at| next.is_none_or(|next| at < next || at == next && self.rng.bool()))
        {
            self.now = self.now.max(at);
            return self.feed(Input::Timer);
        }
        let Some(((at, _), due)) = self.due.pop_first() else {
            assert!(self.odds.is_none() && !self.draining, "it waits for nothing");
            self.observer.check_calm(&self.machine);
            return self.schedule(Duration::ZERO, Due::Shutdown);
        };
        self.now = at;
        match due {
            Due::Input(input) => self.feed(input),
            Due::Hook(index, epoch, outcome) => {
                if self.hooks.remove(&(index, epoch)).is_some() {
                    let has_value = matches!(outcome, Outcome::Succeeded);
                    let longest_poll = Duration::ZERO;
                    self.feed(Input::HookEnded {
                        index,
                        epoch,
                        outcome,
                        at,
                        longest_poll,
                        has_value,
                    });
                }
            }
            Due::Trouble => self.cause_trouble(),
            Due::Calm => {
                self.odds = None;
                (0..self.rules.len()).for_each(|index| self.request(index, Action::Start, None));
            }
            Due::Shutdown => self.feed(Input::Shutdown { cutoff: at + self.shutdown_timeout }),
        }
    }

    fn cause_trouble(&mut self) {
        let [index, other] = [(); 2].map(|()| self.rng.usize(..self.rules.len()));
        if self.rng.u8(..5) < 3 {
            // Mostly where it can be recovered from, or few schedules would get far.
            let recovers = self.rules[index].restart.is_some() || self.rng.u8(..8) == 0;
            if let Some(epoch) = self.observer.epoch_with_tasks(index).filter(|_| recovers) {
                let failure = Failure(self.rng.u64(1..));
                self.feed(Input::TaskFailed { index, epoch, failure });
            }
        } else {
            let action = [Action::Restart, Action::Stop, Action::Start][self.rng.usize(..3)];
            let caller = self.observer.epoch_with_tasks(other).filter(|_| self.rng.bool());
            self.request(index, action, caller.map(|epoch| (other, epoch)));
        }
    }

    fn request(&mut self, index: usize, action: Action, caller: Option<(usize, u64)>) {
        if self.shape.specs()[index].follows {
            self.ids += 1;
            self.feed(Input::Request(Request { id: self.ids, index, action, caller }));
        }
    }

    fn feed(&mut self, input: Input<Failure>) {
        self.observer.before(&input);
        self.machine.handle(self.now, input);
        let mut rules = Vec::new();
        while let Some(effect) = self.machine.next_effect() {
            self.observer.effect(&effect, self.now);
            rules.extend(self.carry_out(effect));
        }
        self.observer.check(&mut self.machine, self.now);
        if self.machine.cutoff().is_some() && !std::mem::replace(&mut self.draining, true) {
            let delay = self.delay();
            self.schedule(delay, Due::Input(Input::StopAll));
        }
        rules.into_iter().for_each(|rules| self.feed(rules));
    }

    /// Returns the rules that a constructor sends before anything else.
    fn carry_out(&mut self, effect: Effect<Failure>) -> Option<Input<Failure>> {
        let mut delay = self.delay();
        match effect {
            Effect::Run { index, epoch, hook } => {
                let spec = &self.shape.specs()[index];
                let may_disable = spec.optional && hook == Hook::Initialize;
                let (constructed, mut outcome) =
                    (spec.initialize == Initialize::Never, Outcome::Succeeded);
                let mut yields = true;
                if self.goes_wrong() {
                    match self.rng.u8(..8) {
                        0 if may_disable => outcome = Outcome::Disabled,
                        1 | 2 => delay = Duration::from_secs(200),
                        3 => (delay, yields) = (Duration::from_secs(self.rng.u64(..200)), false),
                        4 => {
                            (delay, yields, outcome) = (
                                Duration::from_secs(30),
                                false,
                                Outcome::Failed(Failure(self.rng.u64(1..))),
                            )
                        }
                        _ => outcome = Outcome::Failed(Failure(self.rng.u64(1..))),
                    }
                }
                self.hooks.insert((index, epoch), yields);
                self.schedule(delay, Due::Hook(index, epoch, outcome));
                let Rules { retry, restart } = self.rules[index];
                let has_rules = constructed && (retry.is_some() || restart.is_some());
                return has_rules.then_some(Input::Rules { index, retry, restart });
            }
            Effect::Interrupt { index } => {
                let epoch = self.observer.epoch(index);
                if self.hooks.get(&(index, epoch)) == Some(&true) {
                    self.schedule(delay, Due::Hook(index, epoch, Outcome::Cancelled));
                }
            }
            Effect::Stop { index, .. } => {
                let stuck = self.goes_wrong();
                if stuck {
                    delay = self.shape.specs()[index].stop_timeout;
                }
                // As the driver does, a stop fits itself into what is left of the shutdown.
                let left =
                    |cutoff: Instant| (cutoff + CANCEL_GRACE).saturating_duration_since(self.now);
                delay = self.machine.cutoff().map_or(delay, |cutoff| delay.min(left(cutoff)));
                if stuck {
                    let failure = Failure(self.rng.u64(1..));
                    self.schedule(delay, Due::Input(Input::StopFailed { index, failure }));
                }
                let stuck = stuck && self.rng.bool();
                self.schedule(delay, Due::Input(Input::Stopped { index, stuck }));
            }
            _ => {}
        }
        None
    }
}
