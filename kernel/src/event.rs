//! The lifecycle as one stream of typed events. Logs, reports and metrics only listen.
//!
//! Listen with `Builder::on_event`, or read the stream back with `Handle::events`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[doc(inline)]
pub use kernel_core::machine::DownReason;
use kernel_core::{FailurePolicy, Phase, Plan, Schedule};

use crate::error::{Cause, Failure, Stage};

/// A poll this long counts as blocking its worker thread. Busy machines stay well below it.
pub(crate) const BLOCKING_POLL: Duration = Duration::from_millis(50);

/// Something that happened to a kernel, and when.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) at: Duration,
    pub(crate) kind: EventKind,
    pub(crate) key: Option<Arc<str>>,
}

impl Event {
    /// The time since the boot began, on tokio's clock.
    pub fn at(&self) -> Duration {
        self.at
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }

    /// The text of the key that it happened to, if any. A key has the events of its subsystems'
    /// hooks, tasks and checks, and those of its own opening and closing.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Lets go of it, without running an error's destructor on this thread.
    pub(crate) fn discard(self) {
        match self.kind {
            EventKind::HookEnded { outcome: HookOutcome::Failed(cause), .. }
            | EventKind::TaskRestarting { cause, .. } => cause.discard(),
            EventKind::Failed { failure, .. }
            | EventKind::Degraded { failure }
            | EventKind::Retrying { failure, .. }
            | EventKind::Restarting { failure, .. }
            | EventKind::KeyClosed { failure: Some(failure), .. }
            | EventKind::Removed { reason: Removal::Failed(failure), .. } => {
                failure.cause.discard();
            }
            _ => {}
        }
    }
}

/// What an [`Event`] says. `subsystem` is always a name from the plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum EventKind {
    /// The plan was made. The first event, unless no plan could be.
    #[non_exhaustive]
    Planned { plan: Arc<Plan>, schedule: Schedule, policy: FailurePolicy },
    /// The config sources hold something suspect, such as an unknown key.
    #[non_exhaustive]
    ConfigWarning { message: String },
    /// Every config of the plan has its value.
    ConfigResolved,
    /// The subsystems of a phase are about to start. A phase with none has no events.
    #[non_exhaustive]
    PhaseBegan { phase: Phase },
    /// No `start` of the phase is running any more.
    #[non_exhaustive]
    PhaseEnded { phase: Phase },
    /// These subsystems start together. Rounds count from 1 in each phase. The eager schedule has
    /// rounds only in Foundation.
    #[non_exhaustive]
    RoundBegan { phase: Phase, round: usize, subsystems: Vec<&'static str> },
    /// Every `start` of the round has ended.
    #[non_exhaustive]
    RoundEnded { phase: Phase, round: usize },
    /// A hook began, or the wait for a subsystem's tasks did, if it ever had any.
    #[non_exhaustive]
    HookBegan { subsystem: &'static str, stage: Stage },
    /// It is still going. Repeats every five seconds.
    #[non_exhaustive]
    HookSlow { subsystem: &'static str, stage: Stage, elapsed: Duration },
    /// It ended. `longest_poll` is the longest it held its thread, on the real clock.
    /// `generation` is 1 until the subsystem is rebuilt, and `attempts` is 1 unless it is a
    /// constructor that was retried.
    #[non_exhaustive]
    HookEnded {
        subsystem: &'static str,
        stage: Stage,
        outcome: HookOutcome,
        elapsed: Duration,
        longest_poll: Duration,
        generation: u64,
        attempts: u32,
    },
    /// A hook or task failed. Unless `fatal`, the policy lets the kernel go on.
    #[non_exhaustive]
    Failed { failure: Failure, fatal: bool },
    /// A subsystem will not run. If it was initialized, its `discard` follows.
    #[non_exhaustive]
    Removed { subsystem: &'static str, reason: Removal },
    /// A task of a started, optional subsystem failed. The subsystem stays until shutdown.
    #[non_exhaustive]
    Degraded { failure: Failure },
    /// A supervised task failed and runs again after `delay`. `restarts` counts from 1, and
    /// `message` is the text of `cause`.
    #[non_exhaustive]
    TaskRestarting {
        subsystem: &'static str,
        task: Arc<str>,
        restarts: u32,
        delay: Duration,
        cause: Cause,
        message: String,
    },
    /// A periodic or supervised task has failed or is overdue, or is at work again: `problem` is
    /// `None` then. Its subsystem is degraded meanwhile.
    #[non_exhaustive]
    TaskChanged { subsystem: &'static str, task: Arc<str>, problem: Option<String> },
    /// A run of a periodic task is still going after `elapsed`, which is far past its `period`.
    #[non_exhaustive]
    TaskOverdue { subsystem: &'static str, task: Arc<str>, elapsed: Duration, period: Duration },
    /// A constructor with `retry` failed and is called again after `delay`, within the same
    /// `start`. `attempt` is the one that failed, from 1.
    #[non_exhaustive]
    Retrying { subsystem: &'static str, attempt: u32, delay: Duration, failure: Failure },
    /// A `restart` subsystem failed, and will be rebuilt after `delay`.
    #[non_exhaustive]
    Restarting { subsystem: &'static str, delay: Duration, failure: Failure },
    /// A `restart` subsystem is out of service until it is rebuilt. If it runs, its stop follows.
    #[non_exhaustive]
    Down { subsystem: &'static str, reason: DownReason },
    /// The `start` that follows builds a subsystem that was down. `generation` counts every such
    /// `start` from 1, that of the boot included.
    #[non_exhaustive]
    Rebuilding { subsystem: &'static str, generation: u64 },
    /// The kernel let go of a subsystem while `clones` of its `Arc` were held elsewhere, so its
    /// destructor will not run in its turn.
    #[non_exhaustive]
    Leaked { subsystem: &'static str, clones: usize },
    /// A task held its thread for 50 ms or more, and for longer than it ever had.
    #[non_exhaustive]
    TaskBlocked { subsystem: &'static str, task: Arc<str>, longest_poll: Duration },
    /// A health check was registered. It has no answer yet.
    #[non_exhaustive]
    CheckAdded { subsystem: &'static str, check: Arc<str> },
    /// A health check has a new answer: `problem` is `None` when it passes.
    #[non_exhaustive]
    CheckChanged { subsystem: &'static str, check: Arc<str>, problem: Option<String> },
    /// The event's [key](Event::key) is open. `subsystem` is the name of its type.
    #[non_exhaustive]
    KeyOpened { subsystem: &'static str },
    /// The event's key has closed, or did not open. `failure` is the first thing that went wrong.
    #[non_exhaustive]
    KeyClosed { subsystem: &'static str, failure: Option<Failure> },
    /// The boot is complete.
    Ready,
    /// The config was read again. `changed` and `refused` hold keys.
    #[non_exhaustive]
    Reloaded { changed: Vec<String>, refused: Vec<String> },
    /// A reload found a mistake and changed nothing.
    #[non_exhaustive]
    ReloadFailed { message: String },
    /// The shutdown, or the rollback of a boot, began.
    #[non_exhaustive]
    ShutdownBegan { reason: ShutdownReason },
    /// Everything has stopped. The last event. `error` is the text of what failed, if anything did.
    #[non_exhaustive]
    Finished { error: Option<String> },
}

/// How a hook ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum HookOutcome {
    /// It returned `Ok` in time.
    Succeeded,
    /// It returned an error, panicked or ran out of time.
    Failed(Cause),
    /// It was dropped because of a shutdown request or another failure.
    Cancelled,
    /// It switched its subsystem off.
    Disabled,
}

/// Why a subsystem of the plan does not run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Removal {
    /// It failed, under [`FailurePolicy::Degrade`].
    Failed(Failure),
    /// It switched itself off.
    Disabled,
    /// It `depends_on` the named subsystem, directly or not, which failed.
    DependencyFailed(&'static str),
    /// It `depends_on` the named subsystem, directly or not, which switched itself off.
    DependencyDisabled(&'static str),
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Removal::Failed(failure) => write!(f, "{failure}"),
            Removal::Disabled => f.write_str("disabled"),
            Removal::DependencyFailed(name) => write!(f, "depends on `{name}`, which failed"),
            Removal::DependencyDisabled(name) => {
                write!(f, "depends on `{name}`, which is disabled")
            }
        }
    }
}

/// What first asked for the shutdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ShutdownReason {
    /// The named signal arrived.
    Signal(&'static str),
    /// Code asked for it, or dropped the `App`.
    Requested,
    /// The future given to `run` ended.
    Completed,
    /// Something failed.
    Failed,
}

impl fmt::Display for ShutdownReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            ShutdownReason::Signal(name) => name,
            ShutdownReason::Requested => "requested",
            ShutdownReason::Completed => "completed",
            ShutdownReason::Failed => "failed",
        })
    }
}
