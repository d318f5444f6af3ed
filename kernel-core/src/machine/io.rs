//! What goes into the machine, and what comes out.
//!
//! An *epoch* is one value of a subsystem with its tasks, from its first hook to the end of its stop.
//! Each rebuild and each retry has a new number, and news of an earlier epoch changes nothing.

use std::fmt;
use std::time::{Duration, Instant};

use super::Restart;
use crate::Phase;

/// The driver's account of what went wrong. The machine only passes it on.
pub trait Failure: Clone {
    /// A hook had not ended after `limit`.
    fn timeout(subsystem: &'static str, hook: Hook, limit: Duration) -> Self;
}

/// A hook that brings a subsystem up. A constructor counts as `Start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Initialize,
    Start,
}

#[derive(Clone, Debug)]
pub enum Outcome<F> {
    Succeeded,
    Failed(F),
    Cancelled,
    /// It switched its subsystem off.
    Disabled,
}

#[derive(Debug)]
pub enum Input<F> {
    /// Time has passed.
    Timer,
    /// A subsystem's `retry` and `restart`. They are users' expressions, so its constructor sends them.
    /// The first count.
    Rules {
        index: usize,
        retry: Option<Restart>,
        restart: Option<Restart>,
    },
    /// The answer to [`Effect::Run`].
    HookEnded {
        index: usize,
        epoch: u64,
        outcome: Outcome<F>,
        at: Instant,
        longest_poll: Duration,
        /// Whether there is a value to stop.
        has_value: bool,
    },
    TaskFailed {
        index: usize,
        epoch: u64,
        failure: F,
    },
    /// A step of an [`Effect::Stop`] has failed, and the rest go on.
    StopFailed {
        index: usize,
        failure: F,
    },
    /// The answer to [`Effect::Stop`]. `stuck` if some of its code has not ended.
    Stopped {
        index: usize,
        stuck: bool,
    },
    Request(Request),
    /// Something outside the graph that it depends on has failed. A shutdown comes with it.
    CutOff(Tasks),
    Shutdown {
        cutoff: Instant,
    },
    /// The shutdown may begin to stop subsystems.
    StopAll,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub id: u64,
    pub index: usize,
    pub action: Action,
    /// The subsystem and the epoch whose task has asked, if one has.
    pub caller: Option<(usize, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Restart,
    Stop,
    Start,
}

/// Why a request was not carried out in full.
#[derive(Clone, Debug)]
pub enum Refusal<F> {
    Held(usize),
    DependencyDown { index: usize, dependency: usize },
    Failed(F),
    CallerStopping,
    ShuttingDown,
}

#[derive(Debug)]
pub enum Effect<F> {
    /// Run a hook as a task, in a new epoch if `epoch` is not the last one's number.
    Run {
        index: usize,
        epoch: u64,
        hook: Hook,
    },
    /// Drop the hook in flight. It still has to be answered for.
    Interrupt {
        index: usize,
    },
    /// Hand its value to those that want it.
    Offer {
        index: usize,
    },
    /// Hand its value to nobody, from now on.
    Withdraw {
        index: usize,
        tasks: Tasks,
    },
    /// End its tasks, run `stop` if it had `started` or else `discard`, and drop what it holds.
    /// `held` if only a request can bring it back.
    Stop {
        index: usize,
        reason: StopReason,
        started: bool,
        held: bool,
    },
    Answer {
        id: u64,
        result: Result<(), Refusal<F>>,
    },
    Emit(Event<F>),
}

/// What becomes of the tasks of a subsystem that is withdrawn, ahead of its turn to stop. Unless
/// they are kept, it also takes no more requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tasks {
    Keep,
    /// Those that can hear a signal are asked to end, and the others are dropped.
    Signal,
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Shutdown,
    /// It ran, and is to be built again.
    Restart,
    /// Its constructor failed, and is to be called again.
    Retry,
    /// It failed to start, or what it needs did.
    Failed,
    /// It switched itself off, or what it needs did.
    Disabled,
}

/// Why a `restart` subsystem is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DownReason {
    /// Its constructor or one of its tasks failed.
    Failed,
    /// `Handle::restart` asked for it.
    Restarted,
    /// `Handle::stop` holds it down.
    Held,
    /// It depends on or collects from the named subsystem, directly or not, which has gone down or
    /// come back.
    Following(&'static str),
}

impl DownReason {
    /// The kind of reason, for machines.
    #[doc(hidden)]
    pub const fn code(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Restarted => "restarted",
            Self::Held => "held",
            Self::Following(_) => "following",
        }
    }
}

impl fmt::Display for DownReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed => f.write_str("it failed"),
            Self::Restarted => f.write_str("a restart was requested"),
            Self::Held => f.write_str("it is held down"),
            Self::Following(name) => write!(f, "it follows `{name}`"),
        }
    }
}

/// What the kernel's events are made from.
#[derive(Debug)]
pub enum Event<F> {
    PhaseBegan(Phase),
    PhaseEnded(Phase),
    RoundBegan {
        phase: Phase,
        round: usize,
        members: Vec<usize>,
    },
    RoundEnded {
        phase: Phase,
        round: usize,
    },
    HookBegan {
        index: usize,
        hook: Hook,
    },
    HookSlow {
        index: usize,
        hook: Hook,
        elapsed: Duration,
    },
    HookEnded {
        index: usize,
        hook: Hook,
        outcome: Outcome<F>,
        elapsed: Duration,
        longest_poll: Duration,
        generation: u64,
        attempts: u32,
    },
    /// A failure that belongs in the kernel's final error.
    Failed {
        failure: F,
        fatal: bool,
    },
    /// A failure that something is run again for, and so does not.
    Recoverable(F),
    /// A failure of a hook that had been given up on.
    Late(F),
    Degraded(F),
    /// The kernel goes on without it, for the [`Reason`](super::Reason) given.
    Removed {
        index: usize,
        cause: super::Reason<F>,
    },
    Retrying {
        index: usize,
        attempt: u32,
        delay: Duration,
        failure: F,
    },
    Restarting {
        index: usize,
        delay: Duration,
        failure: F,
    },
    Down {
        index: usize,
        reason: DownReason,
    },
    Rebuilding {
        index: usize,
        generation: u64,
    },
    /// Every subsystem has had its first turn to start, or never will.
    BootEnded,
    Ready,
    /// It comes after `BootEnded`.
    ShutdownBegan,
}
