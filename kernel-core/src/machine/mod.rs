//! The state machine that decides what happens next in a kernel.
//!
//! A driver feeds it [`Input`]s with the time, and carries out the [`Effect`]s that it gives back.
//! It has no lock, task, thread or clock. Each subsystem has a [`State`], which says where it is,
//! and a goal, which says whether it should be up. An input changes states and goals (`transitions`),
//! and then the scheduler moves every subsystem towards its goal that may move (`schedule`).
//!
//! ```text
//! Pending ─> Initializing ─> Initialized ─> Starting ─> Running
//!    └───────────(a constructor)─────────────^  ^          │  any state on this line
//!                                               │          v
//!                          (a rebuild or retry) └─ Stopped <─ Stopping <─ Withdrawn
//! ```

mod backoff;
mod boot;
mod io;
mod keys;
mod part;
mod requests;
mod reserve;
mod schedule;
mod shape;
mod transitions;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use backoff::{Budget, Restart};
pub use io::{
    Action, DownReason, Effect, Event, Failure, Hook, Input, Outcome, Refusal, Request, StopReason,
    Tasks,
};
pub use keys::{KeyEffect, KeyInput, KeyLimits, KeyRefusal, Keys, Usage};
pub use part::{Reason, State, Status};
pub use reserve::Reserve;
pub use shape::{Edge, EdgeKind, Initialize, Shape, Spec};

use self::boot::Boot;
use self::part::Part;
use self::requests::Accepted;

/// How long cancelled code has to be dropped. Only code that does not yield needs more.
pub const CANCEL_GRACE: Duration = Duration::from_secs(1);
/// How often a hook that is still running is reported.
pub const SLOW_NOTICE_PERIOD: Duration = Duration::from_secs(5);

/// `from + wait`, without overflow: `Duration::MAX` is how people write "no deadline".
pub fn after(from: Instant, wait: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    from + wait.min(THIRTY_YEARS)
}

/// Where the whole machine is. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Booting,
    Ready,
    /// A shutdown has begun. Nothing starts, and nothing stops before [`Input::StopAll`].
    Draining,
    /// It waits for the hooks and the stops that were under way.
    Drained,
    Stopping,
    Finished,
}

/// The lifecycle of one graph of subsystems. `F` is the driver's type for a failure.
pub struct Machine<F> {
    shape: Arc<Shape>,
    parts: Box<[Part<F>]>,
    progress: Progress,
    /// `None` once every subsystem has had its first turn to start.
    boot: Option<Box<Boot>>,
    now: Instant,
    random: fastrand::Rng,
    /// When the shutdown must be over.
    cutoff: Option<Instant>,
    /// The subsystems that stop in reverse plan order: all of them in a shutdown, and before that
    /// those that the boot goes on without.
    stop_order: BTreeSet<usize>,
    /// What was starting or stopping when the shutdown began, and still is.
    under_way: BTreeSet<usize>,
    /// How many subsystems have yet to begin their stop, and how many are in it.
    present: usize,
    stopping: usize,
    requests: Vec<Accepted<F>>,
    timers: BTreeSet<(Instant, usize)>,
    /// The subsystems that the scheduler has to look at.
    dirty: Vec<usize>,
    changed: Vec<usize>,
    effects: VecDeque<Effect<F>>,
}

impl<F: Failure> Machine<F> {
    /// The boot begins with the first input. `random` shortens the backoffs.
    pub fn new(shape: Arc<Shape>, now: Instant, random: fastrand::Rng) -> Self {
        Self {
            parts: shape.specs.iter().map(|spec| Part::new(spec.runs)).collect(),
            progress: Progress::Booting,
            boot: Some(Box::new(Boot::new(&shape))),
            now,
            random,
            cutoff: None,
            stop_order: BTreeSet::new(),
            under_way: BTreeSet::new(),
            present: shape.subsystems().count(),
            stopping: 0,
            requests: Vec::new(),
            timers: BTreeSet::new(),
            dirty: Vec::new(),
            changed: Vec::new(),
            effects: VecDeque::new(),
            shape,
        }
    }

    /// Takes note of `input`, and moves whatever may now move.
    pub fn handle(&mut self, now: Instant, input: Input<F>) {
        self.now = now;
        self.apply(input);
        self.schedule();
    }

    /// The next thing for the driver to do. The order matters.
    pub fn next_effect(&mut self) -> Option<Effect<F>> {
        self.effects.pop_front()
    }

    /// When it needs an [`Input::Timer`].
    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|&(at, _)| at)
    }

    /// A subsystem whose [`status`](Self::status) may have changed since it was last given here.
    pub fn next_changed(&mut self) -> Option<usize> {
        self.changed.pop()
    }

    pub fn status(&self, index: usize) -> Status<'_, F> {
        self.parts[index].status()
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// When the shutdown must be over, once one has begun.
    pub fn cutoff(&self) -> Option<Instant> {
        self.cutoff
    }

    /// The last failure of a constructor that is being tried again, or is waiting to be.
    pub fn retrying(&self) -> Option<&F> {
        self.parts.iter().find_map(|part| part.step.as_ref()?.last_failure.as_ref())
    }

    /// How many subsystems have yet to begin their stop.
    pub fn present(&self) -> usize {
        self.present
    }

    /// Frees the room that the boot needed.
    pub fn shrink_to_fit(&mut self) {
        self.effects.shrink_to_fit();
        self.dirty.shrink_to_fit();
        self.changed.shrink_to_fit();
        if self.timers.is_empty() {
            // It keeps its first node otherwise.
            self.timers = BTreeSet::new();
        }
    }

    fn is_shutting_down(&self) -> bool {
        self.cutoff.is_some()
    }

    fn reserve(&self) -> Option<Reserve> {
        let (now, total) = (self.now, self.shape.shutdown_timeout);
        self.cutoff.map(|cutoff| Reserve { now, cutoff, total, waiting: self.present })
    }

    /// Every change to a subsystem goes through here, so that the scheduler sees it.
    fn part_mut(&mut self, index: usize) -> &mut Part<F> {
        if self.dirty.last() != Some(&index) {
            self.dirty.push(index);
        }
        &mut self.parts[index]
    }

    fn set_state(&mut self, index: usize, state: State) {
        let was = std::mem::replace(&mut self.part_mut(index).state, state);
        self.present =
            self.present + usize::from(state.is_present()) - usize::from(was.is_present());
        let is_stopping = |state| usize::from(matches!(state, State::Stopping { .. }));
        self.stopping = self.stopping + is_stopping(state) - is_stopping(was);
    }

    fn emit(&mut self, event: Event<F>) {
        self.effects.push_back(Effect::Emit(event));
    }
}
