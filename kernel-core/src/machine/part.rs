//! What the machine knows of one subsystem.

use std::time::{Duration, Instant};

use super::{Budget, DownReason, Hook, Restart, StopReason};

/// Where a subsystem is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No hook of it has run.
    Pending,
    Initializing,
    Initialized,
    /// Its `start` or its constructor is running.
    Starting,
    Running,
    /// It is out of service, and stops when its dependents have.
    Withdrawn {
        started: bool,
    },
    /// In a shutdown, the next subsystem waits for it only until `turn_end`.
    Stopping {
        reason: StopReason,
        turn_end: Option<Instant>,
    },
    /// `stuck` if some of its code had not ended by then.
    Stopped {
        stuck: bool,
    },
}

impl State {
    /// Whether its stop has yet to begin.
    pub fn is_present(self) -> bool {
        !matches!(self, Self::Stopping { .. } | Self::Stopped { .. })
    }

    pub(super) fn is_in_hook(self) -> bool {
        matches!(self, Self::Initializing | Self::Starting)
    }
}

/// Where a subsystem should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// Running, whenever what it needs is.
    Up,
    /// Down until then, after a failure.
    BackOff(Instant),
    /// Down until a request lifts the hold.
    Held,
    /// Down, because it failed for good or switched itself off. A request can revive a follower.
    Removed,
}

/// How far the boot has got with a subsystem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Later,
    /// The boot waits for its early `initialize`.
    Initialize,
    /// The boot waits for it to start.
    Now,
    Past,
}

/// Why a subsystem is not simply running.
#[derive(Clone, Debug)]
pub enum Reason<F> {
    /// It failed for good.
    Failed(F),
    Disabled,
    /// It needs the named subsystem, which failed for good.
    DependencyFailed(&'static str),
    DependencyDisabled(&'static str),
    /// It failed, and goes on or will be built again.
    Recovering(F),
    Down(DownReason),
}

impl<F> Reason<F> {
    /// Such a cause outlasts the stop that follows it, so that it stays readable.
    pub(super) fn is_final(&self) -> bool {
        !matches!(self, Self::Recovering(_) | Self::Down(_))
    }
}

/// An `initialize`, or a `start` with all its attempts.
pub(super) struct Step<F> {
    pub(super) hook: Hook,
    pub(super) began: Instant,
    pub(super) limit: Duration,
    pub(super) next_notice: Instant,
    pub(super) longest_poll: Duration,
    pub(super) retries: Option<Budget>,
    /// What made the last attempt fail.
    pub(super) last_failure: Option<F>,
    /// Set once the hook in flight has been interrupted: when to stop waiting for it.
    pub(super) give_up_at: Option<Instant>,
    /// The reasons for that, of which there can be several, besides a shutdown.
    pub(super) timed_out: bool,
    pub(super) task_failure: Option<F>,
    pub(super) taken_down: Option<DownReason>,
}

impl<F> Step<F> {
    pub(super) fn deadline(&self) -> Instant {
        super::after(self.began, self.limit)
    }
}

pub(super) struct Rules {
    pub(super) retry: Option<Restart>,
    pub(super) restarts: Option<Budget>,
}

pub(super) struct Part<F> {
    pub(super) state: State,
    pub(super) goal: Goal,
    pub(super) turn: Turn,
    pub(super) epoch: u64,
    pub(super) generation: u64,
    pub(super) attempts: u32,
    /// Whether any hook of it has been run, and whether it has ever started.
    pub(super) touched: bool,
    pub(super) has_started: bool,
    /// From when it is taken down until it runs again.
    pub(super) down: bool,
    /// A hold took it down: its own, or that of something that it needs.
    pub(super) held: bool,
    pub(super) cause: Option<Reason<F>>,
    pub(super) step: Option<Box<Step<F>>>,
    /// `None` if it has neither `retry` nor `restart`.
    pub(super) rules: Option<Box<Rules>>,
    /// Its entry among the machine's timers.
    pub(super) timer: Option<Instant>,
}

/// What health shows of a subsystem.
#[derive(Debug)]
pub struct Status<'a, F> {
    pub state: State,
    /// The hook that is running, or waits for its next attempt.
    pub hook: Option<Hook>,
    pub cause: Option<&'a Reason<F>>,
    /// From when it is taken down until it runs again.
    pub down: bool,
    /// Whether any hook of it has been run.
    pub touched: bool,
    pub epoch: u64,
    pub generation: u64,
    pub attempts: u32,
}

impl<F> Part<F> {
    pub(super) fn new(runs: bool) -> Self {
        Self {
            state: if runs { State::Pending } else { State::Stopped { stuck: false } },
            goal: if runs { Goal::Up } else { Goal::Removed },
            turn: if runs { Turn::Later } else { Turn::Past },
            epoch: 1,
            generation: 1,
            attempts: 0,
            touched: false,
            has_started: false,
            down: false,
            held: false,
            cause: None,
            step: None,
            rules: None,
            timer: None,
        }
    }

    pub(super) fn status(&self) -> Status<'_, F> {
        let &Self { state, touched, epoch, generation, attempts, .. } = self;
        let (hook, cause) = (self.step.as_ref().map(|step| step.hook), self.cause.as_ref());
        Status { state, hook, cause, down: self.down, touched, epoch, generation, attempts }
    }

    pub(super) fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// Whether it is on its way down, and may still hold values of others.
    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.state, State::Withdrawn { .. } | State::Stopping { .. })
            || self.step.as_ref().is_some_and(|step| step.taken_down.is_some())
    }

    /// Whether it runs or is being built, and nothing has taken it down.
    pub(super) fn is_in_service(&self) -> bool {
        self.is_running() || self.step.as_ref().is_some_and(|step| step.taken_down.is_none())
    }

    /// Whether it waits between two attempts of its constructor.
    pub(super) fn is_retrying(&self) -> bool {
        self.step.is_some() && !self.state.is_in_hook()
    }

    pub(super) fn restarts(&mut self) -> Option<&mut Budget> {
        self.rules.as_mut()?.restarts.as_mut()
    }

    pub(super) fn explain(&mut self, cause: Reason<F>) {
        if !self.cause.as_ref().is_some_and(Reason::is_final) {
            self.cause = Some(cause);
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        let step = (self.step.as_ref())
            .map(|step| step.give_up_at.unwrap_or(step.deadline()).min(step.next_notice));
        let backoff = if let Goal::BackOff(until) = self.goal { Some(until) } else { None };
        let turn = if let State::Stopping { turn_end, .. } = self.state { turn_end } else { None };
        [step, backoff, turn].into_iter().flatten().min()
    }
}
