//! The entries of a timeline.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::Phase;

use super::recovery::Retry;
use super::short::Short;
use crate::error::Stage;
use crate::event::HookOutcome;

/// One run of a hook, or one wait for a subsystem's tasks.
#[derive(Clone, Debug)]
pub struct HookTiming {
    pub(crate) subsystem: &'static str,
    pub(crate) stage: Stage,
    pub(crate) began: Duration,
    pub(crate) elapsed: Duration,
    pub(crate) longest_poll: Duration,
    pub(crate) outcome: Option<HookOutcome>,
    pub(crate) constructor: bool,
    pub(crate) generation: u64,
    pub(crate) attempts: u32,
    pub(crate) retries: Vec<Retry>,
}

impl HookTiming {
    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// Which hook.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// When it began, counted from the beginning of its timeline.
    pub fn began(&self) -> Duration {
        self.began
    }

    /// How long it took, or had taken by the latest event.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The longest that it held its thread, on the real clock.
    pub fn longest_poll(&self) -> Duration {
        self.longest_poll
    }

    /// How it ended, or `None` if it is still running.
    pub fn outcome(&self) -> Option<&HookOutcome> {
        self.outcome.as_ref()
    }

    /// Whether it is the call of a constructor, whose stage is [`Stage::Start`].
    pub fn is_constructor(&self) -> bool {
        self.constructor
    }

    /// The generation of its subsystem: 1 until the subsystem is rebuilt.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// How often it has been called: more than once only for a constructor with `retry`. Its times
    /// cover every attempt, and the waits between them.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The attempts that were followed by a wait for another. A kernel keeps the first 32 of each
    /// constructor of the boot for good, and others only while they are among its latest events.
    pub fn retries(&self) -> &[Retry] {
        &self.retries
    }

    /// Each retry, with the time that its attempt took: none, if the one before was not kept.
    pub(crate) fn failed_attempts(&self) -> impl Iterator<Item = (&Retry, Range<Duration>)> {
        let mut next = (1, self.began);
        self.retries.iter().map(move |retry| {
            let began = if next.0 == retry.attempt { next.1 } else { retry.failed_at };
            next = (retry.attempt.saturating_add(1), retry.failed_at.saturating_add(retry.delay));
            (retry, began.min(retry.failed_at)..retry.failed_at)
        })
    }

    /// The wait after one of its retries, which a shutdown may have cut short.
    pub(crate) fn backoff(&self, retry: &Retry) -> Range<Duration> {
        let end = retry.failed_at.saturating_add(retry.delay).min(self.ended());
        retry.failed_at.min(end)..end
    }

    pub(crate) fn span(&self) -> Range<Duration> {
        self.began..self.ended()
    }

    pub(crate) fn ended(&self) -> Duration {
        self.began + self.elapsed
    }

    pub(crate) fn succeeded(&self) -> bool {
        matches!(self.outcome, Some(HookOutcome::Succeeded))
    }

    pub(crate) fn outcome_name(&self) -> &'static str {
        match self.outcome {
            None => "running",
            Some(HookOutcome::Succeeded) => "succeeded",
            Some(HookOutcome::Failed(_)) => "failed",
            Some(HookOutcome::Cancelled) => "cancelled",
            Some(HookOutcome::Disabled) => "disabled",
        }
    }
}

/// The time in which the subsystems of one phase started, or stopped.
#[derive(Clone, Debug)]
pub struct PhaseTiming {
    pub(crate) phase: Phase,
    pub(crate) began: Duration,
    pub(crate) elapsed: Duration,
    pub(crate) rounds: Vec<RoundTiming>,
}

impl PhaseTiming {
    /// Which phase.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// When it began, counted from the beginning of its timeline.
    pub fn began(&self) -> Duration {
        self.began
    }

    /// How long it took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Its rounds. A shutdown has none, and the eager schedule has them only in Foundation.
    pub fn rounds(&self) -> &[RoundTiming] {
        &self.rounds
    }
}

/// The time in which some subsystems started together.
#[derive(Clone, Debug)]
pub struct RoundTiming {
    pub(crate) round: usize,
    pub(crate) began: Duration,
    pub(crate) elapsed: Duration,
    pub(crate) subsystems: Vec<&'static str>,
}

impl RoundTiming {
    /// Its number within the phase, from 1.
    pub fn round(&self) -> usize {
        self.round
    }

    /// When it began, counted from the beginning of the boot.
    pub fn began(&self) -> Duration {
        self.began
    }

    /// How long it took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The names of its subsystems.
    pub fn subsystems(&self) -> &[&'static str] {
        &self.subsystems
    }
}

/// A hook or task that held its worker thread for 50 ms or more without yielding.
#[derive(Clone, Debug)]
pub struct Blocked {
    pub(crate) subsystem: &'static str,
    pub(crate) stage: Stage,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) longest_poll: Duration,
}

impl Blocked {
    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// Which hook, or [`Stage::Task`].
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The task's name, at [`Stage::Task`].
    pub fn task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    /// The longest that it held the thread, on the real clock.
    pub fn longest_poll(&self) -> Duration {
        self.longest_poll
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` held its thread for {} in ", self.subsystem, Short(self.longest_poll))?;
        match &self.task {
            Some(task) => write!(f, "task `{task}`"),
            None => write!(f, "{}", self.stage),
        }
    }
}
