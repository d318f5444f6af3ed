//! Decides which keys of one type are open. Each opening of a key is a [`Machine`](super::Machine) of
//! its own; this only says when one begins and when it is told to shut down.
//!
//! ```text
//! Closed ─> Opening ─> Open ─> Closing ─> Closed
//!              └──────────────────^
//! ```

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use slab::Slab;

use super::{Budget, Restart, after};

/// How many keys may be opening at once.
const OPENING_AT_ONCE: usize = 64;
/// A key that has been opening or closing for this long no longer makes others wait.
const SLOW: Duration = Duration::from_secs(1);
/// Keys come from requests, so of those that failed and are not declared only this many are
/// remembered, each for this long after its backoff.
const FAILURES_KEPT: usize = 1024;
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct KeyLimits {
    pub max_open: usize,
    pub idle_timeout: Option<Duration>,
}

impl Default for KeyLimits {
    fn default() -> Self {
        Self { max_open: 10_000, idle_timeout: None }
    }
}

#[derive(Debug)]
pub enum KeyInput<F> {
    /// Somebody waits for it to be open, and gets a [`KeyEffect::Answer`].
    Open,
    Close,
    /// Whether it should be open without being asked for.
    Declare(bool),
    /// Its config has changed, so it is closed and opened again, whatever failed before.
    Rebuild,
    /// Its machine is ready.
    Opened,
    /// Its machine has begun to shut down, unasked.
    Failed(F),
    /// Its machine has ended, but some of its code has not.
    Stuck(F),
    /// Nothing is left of this opening.
    Closed,
}

#[derive(Debug)]
pub enum KeyEffect<F> {
    /// Begin a machine for it.
    Open,
    /// Hand out no more leases, and have its machine shut down.
    Close,
    /// For all that wait for it.
    Answer(Result<(), KeyRefusal<F>>),
    /// Its number may be given to another key.
    Forget,
}

#[derive(Clone, Debug)]
pub enum KeyRefusal<F> {
    Failed(F),
    Full,
    /// It was closed before it had opened.
    Closed,
    ShuttingDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Closed,
    /// Until `slow_at`, it makes others wait.
    Opening {
        slow_at: Option<Instant>,
    },
    /// Its last lease ends no earlier than `used`.
    Open {
        used: Instant,
    },
    Closing {
        slow_at: Option<Instant>,
    },
}

struct Key<F> {
    state: State,
    declared: bool,
    asked: bool,
    /// It counts against `max_open`: it is opening or open, or waits for its turn to be.
    admitted: bool,
    /// From a failure until it is open again.
    trouble: Option<Box<Trouble<F>>>,
    backoff: Option<Box<Budget>>,
    filed: Filed,
}

struct Trouble<F> {
    refusal: KeyRefusal<F>,
    /// `None` while code of its last opening is stuck.
    retry_at: Option<Instant>,
}

/// Under what a key is listed in the indices, and what it adds to the counts.
#[derive(Clone, Copy, Default)]
struct Filed {
    timer: Option<Instant>,
    used: Option<Instant>,
    queued: Option<u64>,
    remembered: Option<u64>,
    opening: bool,
    open: bool,
    live: bool,
}

/// The keys of one type, each known by a number. `F` is the driver's type for a failure.
pub struct Keys<F> {
    limits: KeyLimits,
    random: fastrand::Rng,
    keys: Slab<Key<F>>,
    /// What the keys depend on is running, so they may open.
    running: bool,
    /// The kernel is shutting down, so once that is no longer so, it never will be again.
    ending: bool,
    admitted: usize,
    opening: usize,
    open: usize,
    /// How many are opening, open, or closing and not yet slow.
    live: usize,
    sequence: u64,
    queue: BTreeMap<u64, usize>,
    remembered: BTreeMap<u64, usize>,
    by_use: BTreeSet<(Instant, usize)>,
    timers: BTreeSet<(Instant, usize)>,
    failed: BTreeSet<usize>,
    effects: VecDeque<(usize, KeyEffect<F>)>,
}

/// The time, and for an open key when its last lease ended, or `None` if it has one.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    pub now: Instant,
    pub idle_since: &'a dyn Fn(usize) -> Option<Instant>,
}

impl<F: Clone> Keys<F> {
    /// No key opens before [`resume`](Self::resume).
    pub fn new(limits: KeyLimits, random: fastrand::Rng) -> Self {
        Self {
            limits,
            random,
            keys: Slab::new(),
            running: false,
            ending: false,
            admitted: 0,
            opening: 0,
            open: 0,
            live: 0,
            sequence: 0,
            queue: BTreeMap::new(),
            remembered: BTreeMap::new(),
            by_use: BTreeSet::new(),
            timers: BTreeSet::new(),
            failed: BTreeSet::new(),
            effects: VecDeque::new(),
        }
    }

    /// Gives a new key its number. An input about it must follow.
    pub fn insert(&mut self) -> usize {
        self.keys.insert(Key {
            state: State::Closed,
            declared: false,
            asked: false,
            admitted: false,
            trouble: None,
            backoff: None,
            filed: Filed::default(),
        })
    }

    pub fn next_effect(&mut self) -> Option<(usize, KeyEffect<F>)> {
        self.effects.pop_front()
    }

    /// When it needs a [`tick`](Self::tick).
    pub fn next_timer(&self) -> Option<Instant> {
        let idle = self.by_use.first().zip(self.limits.idle_timeout);
        let idle = idle.map(|(&(used, _), timeout)| after(used, timeout));
        [self.timers.first().map(|&(at, _)| at), idle].into_iter().flatten().min()
    }

    pub fn open_count(&self) -> usize {
        self.open
    }

    /// No key will open again.
    pub fn has_ended(&self) -> bool {
        self.ending && !self.running
    }

    pub fn is_declared(&self, id: usize) -> bool {
        self.keys[id].declared
    }

    /// The keys that have failed and have not been open since, with the reason.
    pub fn failed(&self) -> impl ExactSizeIterator<Item = (usize, &KeyRefusal<F>)> {
        let refusal = |id: usize| self.keys[id].trouble.as_ref().map(|trouble| &trouble.refusal);
        self.failed.iter().map(move |&id| (id, refusal(id).expect("it is filed by its trouble")))
    }

    pub fn handle(&mut self, usage: Usage<'_>, id: usize, input: KeyInput<F>) {
        let (now, key) = (usage.now, &mut self.keys[id]);
        match (input, key.state) {
            (KeyInput::Open, State::Open { .. }) => {
                self.effects.push_back((id, KeyEffect::Answer(Ok(()))))
            }
            (KeyInput::Open, _) => key.asked = true,
            (KeyInput::Declare(true), _) => key.declared = true,
            (KeyInput::Declare(false), _) if !key.declared => {}
            (input @ (KeyInput::Close | KeyInput::Declare(false)), _) => {
                key.declared &= matches!(input, KeyInput::Close);
                key.trouble.take_if(|trouble| trouble.retry_at.is_some() && !key.declared);
                self.answer(id, Err(KeyRefusal::Closed));
                self.close(id, now);
            }
            (KeyInput::Rebuild, _) => {
                key.trouble.take_if(|trouble| trouble.retry_at.is_some());
                self.close(id, now);
            }
            (KeyInput::Opened, State::Opening { .. }) => {
                (key.state, key.trouble) = (State::Open { used: now }, None);
                self.answer(id, Ok(()));
            }
            (KeyInput::Failed(failure), State::Opening { .. } | State::Open { .. }) => {
                self.close(id, now);
                self.back_off(id, now, KeyRefusal::Failed(failure));
            }
            // It was told to close in the same moment.
            (KeyInput::Opened | KeyInput::Failed(_), _) => {}
            (KeyInput::Stuck(failure), _) => {
                let refusal = KeyRefusal::Failed(failure);
                key.trouble = Some(Box::new(Trouble { refusal, retry_at: None }));
                self.set_admitted(id, false);
            }
            (KeyInput::Closed, _) => {
                key.state = State::Closed;
                key.trouble
                    .iter_mut()
                    .for_each(|trouble| trouble.retry_at = trouble.retry_at.or(Some(now)));
            }
        }
        self.settle(usage, id);
        self.open_queued(now);
    }

    pub fn tick(&mut self, usage: Usage<'_>) {
        let now = usage.now;
        while let Some(&(_, id)) = self.timers.first().filter(|&&(at, _)| at <= now) {
            if let State::Opening { slow_at } | State::Closing { slow_at } =
                &mut self.keys[id].state
            {
                slow_at.take_if(|&mut at| at <= now);
            }
            self.settle(usage, id);
        }
        if let Some(before) = self.limits.idle_timeout.and_then(|timeout| now.checked_sub(timeout))
        {
            while self.close_idlest(usage, before) {}
        }
        self.open_queued(now);
    }

    /// What the keys depend on is running.
    pub fn resume(&mut self, usage: Usage<'_>) {
        self.running = true;
        self.tick(usage);
    }

    /// Closes every key. Those that are declared or asked for open again after a `resume`.
    pub fn suspend(&mut self, usage: Usage<'_>) {
        self.running = false;
        for id in self.keys.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            if self.keys.contains(id) {
                self.close(id, usage.now);
                self.settle(usage, id);
            }
        }
    }

    /// The kernel is shutting down. Keys go on opening until the `suspend`, for requests in flight.
    pub fn end(&mut self, usage: Usage<'_>) {
        self.ending = true;
        if !self.running {
            self.suspend(usage);
        }
    }

    fn answer(&mut self, id: usize, result: Result<(), KeyRefusal<F>>) {
        if std::mem::take(&mut self.keys[id].asked) {
            self.effects.push_back((id, KeyEffect::Answer(result)));
        }
    }

    fn close(&mut self, id: usize, now: Instant) {
        if let State::Opening { .. } | State::Open { .. } = self.keys[id].state {
            self.keys[id].state = State::Closing { slow_at: Some(now + SLOW) };
            self.effects.push_back((id, KeyEffect::Close));
        }
        self.set_admitted(id, false);
    }

    fn set_admitted(&mut self, id: usize, admitted: bool) {
        let was = std::mem::replace(&mut self.keys[id].admitted, admitted);
        self.admitted = self.admitted + usize::from(admitted) - usize::from(was);
    }

    fn back_off(&mut self, id: usize, now: Instant, refusal: KeyRefusal<F>) {
        let key = &mut self.keys[id];
        let budget = key.backoff.get_or_insert_with(|| Box::new(Budget::new(Restart::forever())));
        let delay = budget.spend(now, self.random.f64()).unwrap_or_default();
        key.trouble = Some(Box::new(Trouble { refusal, retry_at: Some(now + delay) }));
    }

    /// Admits a key that is wanted or refuses it, and forgets one of which nothing is left.
    fn settle(&mut self, usage: Usage<'_>, id: usize) {
        let (now, key) = (usage.now, &self.keys[id]);
        let backing_off =
            key.trouble.as_ref().filter(|trouble| trouble.retry_at.is_none_or(|at| now < at));
        // In a shutdown, only a caller has a reason to try a key that has failed.
        let is_due = key.declared && !(self.ending && key.trouble.is_some());
        if self.has_ended() {
            self.keys[id].declared = false;
            self.answer(id, Err(KeyRefusal::ShuttingDown));
        } else if let Some(trouble) = backing_off {
            self.answer(id, Err(trouble.refusal.clone()));
        } else if (key.asked || is_due) && !key.admitted {
            // First, so that a key that is closing is not taken for an idle one.
            self.file(id, now);
            // Looking costs far less than filing every key anew, for each request that is refused.
            let any_idle = || self.by_use.iter().any(|&(_, id)| (usage.idle_since)(id).is_some());
            if self.admitted < self.limits.max_open || (any_idle() && self.close_idlest(usage, now))
            {
                self.set_admitted(id, true);
            } else {
                self.answer(id, Err(KeyRefusal::Full));
                if self.keys[id].declared {
                    self.back_off(id, now, KeyRefusal::Full);
                }
            }
        }
        let key = &mut self.keys[id];
        let is_unused = key.state == State::Closed && !key.admitted && !key.declared;
        if is_unused {
            key.trouble
                .take_if(|trouble| trouble.retry_at.is_some_and(|at| at + FAILURE_KEPT_FOR <= now));
        }
        self.file(id, now);
        if is_unused && self.keys[id].trouble.is_none() {
            self.keys.remove(id);
            self.effects.push_back((id, KeyEffect::Forget));
        }
        if let Some(&oldest) =
            self.remembered.values().next().filter(|_| self.remembered.len() > FAILURES_KEPT)
        {
            self.keys[oldest].trouble = None;
            self.file(oldest, now);
            self.settle(usage, oldest);
        }
    }

    /// Closes the key that has been idle longest, if it has been since `before`.
    ///
    /// Leases come and go without the machine's knowledge, so `by_use` is brought up to date here,
    /// and only as far as the answer needs.
    fn close_idlest(&mut self, usage: Usage<'_>, before: Instant) -> bool {
        let mut leased = Vec::new();
        let idlest = loop {
            let Some(&(used, id)) = self.by_use.first().filter(|&&(used, _)| used <= before) else {
                break None;
            };
            match (usage.idle_since)(id) {
                Some(since) if since <= used => break Some(id),
                Some(since) => {
                    self.keys[id].state = State::Open { used: since.min(usage.now) };
                    if used >= usage.now {
                        break Some(id);
                    }
                    self.file(id, usage.now);
                }
                None => {
                    self.by_use.pop_first();
                    self.keys[id].filed.used = None;
                    leased.push(id);
                }
            }
        };
        for id in leased {
            self.keys[id].state = State::Open { used: usage.now };
            self.file(id, usage.now);
        }
        if let Some(id) = idlest {
            self.close(id, usage.now);
            self.file(id, usage.now);
        }
        idlest.is_some()
    }

    fn open_queued(&mut self, now: Instant) {
        while self.running && self.opening < OPENING_AT_ONCE && self.live < self.limits.max_open {
            let Some((_, &id)) = self.queue.first_key_value() else { return };
            self.keys[id].state = State::Opening { slow_at: Some(now + SLOW) };
            self.file(id, now);
            self.effects.push_back((id, KeyEffect::Open));
        }
    }

    /// Makes the indices and the counts agree with a key's state.
    fn file(&mut self, id: usize, now: Instant) {
        let key = &mut self.keys[id];
        let (was, closed) = (key.filed, key.state == State::Closed);
        let retry_at = key.trouble.as_ref().and_then(|trouble| trouble.retry_at);
        let remembered = closed && !key.admitted && !key.declared && retry_at.is_some();
        self.sequence += 1;
        let is = Filed {
            timer: match key.state {
                State::Opening { slow_at } | State::Closing { slow_at } => slow_at,
                State::Closed if remembered => retry_at.map(|at| at + FAILURE_KEPT_FOR),
                State::Closed => retry_at.filter(|&at| now < at),
                State::Open { .. } => None,
            },
            used: match key.state {
                State::Open { used } if !key.declared => Some(used),
                _ => None,
            },
            queued: (closed && key.admitted).then(|| was.queued.unwrap_or(self.sequence)),
            remembered: remembered.then(|| was.remembered.unwrap_or(self.sequence)),
            opening: matches!(key.state, State::Opening { slow_at: Some(_) }),
            open: matches!(key.state, State::Open { .. }),
            live: !closed && key.state != State::Closing { slow_at: None },
        };
        key.filed = is;
        for (index, was, is) in
            [(&mut self.timers, was.timer, is.timer), (&mut self.by_use, was.used, is.used)]
        {
            if was != is {
                was.into_iter().for_each(|at| _ = index.remove(&(at, id)));
                index.extend(is.map(|at| (at, id)));
            }
        }
        for (list, was, is) in [
            (&mut self.queue, was.queued, is.queued),
            (&mut self.remembered, was.remembered, is.remembered),
        ] {
            if was != is {
                was.into_iter().for_each(|place| _ = list.remove(&place));
                list.extend(is.map(|place| (place, id)));
            }
        }
        let counts = [
            (&mut self.opening, was.opening, is.opening),
            (&mut self.open, was.open, is.open),
            (&mut self.live, was.live, is.live),
        ];
        for (count, was, is) in counts {
            *count = *count + usize::from(is) - usize::from(was);
        }
        if key.trouble.is_some() {
            self.failed.insert(id)
        } else {
            self.failed.remove(&id)
        };
    }
}
