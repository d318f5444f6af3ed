//! What went wrong: one subsystem's [`Failure`], and the [`KernelError`] that lists them all.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A step in the life of a subsystem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Its `initialize` hook.
    Initialize,
    /// Its `start` hook.
    Start,
    /// One of its tasks, at any time.
    Task,
    /// The wait for its tasks to end, before `stop` or `discard`.
    Drain,
    /// Its `stop` hook.
    Stop,
    /// Its `discard` hook.
    Discard,
}

impl Stage {
    /// The lower-case name used in logs and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Stage::Initialize => "initialize",
            Stage::Start => "start",
            Stage::Task => "task",
            Stage::Drain => "drain",
            Stage::Stop => "stop",
            Stage::Discard => "discard",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The way in which a hook or a task failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// It returned this error.
    Error(Arc<anyhow::Error>),
    /// It panicked with this message.
    Panic(String),
    /// It had not ended after this long.
    Timeout(Duration),
}

impl Cause {
    pub(crate) fn error(error: anyhow::Error) -> Self {
        Cause::Error(Arc::new(error))
    }

    pub(crate) fn panic(payload: &(dyn Any + Send)) -> Self {
        Cause::Panic(crate::unwind::panic_message(payload).to_owned())
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Error(error) => write!(f, "{error:#}"),
            Cause::Panic(message) => write!(f, "panicked: {message}"),
            Cause::Timeout(limit) => write!(f, "timed out after {}", human(*limit)),
        }
    }
}

/// A duration to the millisecond, since what is left of a deadline has nine noisy digits.
pub(crate) fn human(duration: Duration) -> humantime::FormattedDuration {
    let millis = duration.subsec_millis().into();
    humantime::format_duration(
        Duration::from_secs(duration.as_secs()) + Duration::from_millis(millis),
    )
}

/// One thing that went wrong in one subsystem.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) subsystem: &'static str,
    pub(crate) stage: Stage,
    pub(crate) cause: Cause,
    pub(crate) task: Option<Arc<str>>,
    /// The task tree at a missed deadline, as text.
    pub(crate) stuck: Option<Arc<str>>,
}

impl Failure {
    pub(crate) fn new(subsystem: &'static str, stage: Stage, cause: Cause) -> Self {
        Self { subsystem, stage, cause, task: None, stuck: None }
    }

    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// What the subsystem was doing.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The task's name, at [`Stage::Task`].
    pub fn task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    /// The error, panic or missed deadline.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subsystem, stage, cause, .. } = self;
        match (&self.task, stage) {
            (Some(task), _) => write!(f, "`{subsystem}` failed in task `{task}`: {cause}")?,
            (None, Stage::Drain) => write!(f, "`{subsystem}` failed to drain its tasks: {cause}")?,
            (None, _) => write!(f, "`{subsystem}` failed to {stage}: {cause}")?,
        }
        match &self.stuck {
            Some(tree) => write!(f, "; still running:\n{}", tree.trim_end()),
            None => Ok(()),
        }
    }
}

// No `source`: `Display` already gives the whole chain.
impl std::error::Error for Failure {}

/// Why a kernel did not run to a clean end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No plan could be made. No user code ran.
    Plan,
    /// A config could not be resolved. No subsystem was initialized.
    Config,
    /// The kernel itself could not go on: say, the port for probes was taken.
    Platform,
    /// At least one subsystem failed.
    Subsystem,
    /// The future given to `run` returned an error.
    Run,
    /// A shutdown was requested before the boot, or the future given to `run`, had finished.
    /// Nothing failed.
    Interrupted,
}

/// Everything that went wrong in one run of a kernel. `Display` prints all of it.
#[derive(Clone, thiserror::Error)]
#[error("{}", Listing(self))]
pub struct KernelError {
    kind: ErrorKind,
    cause: Option<Arc<anyhow::Error>>,
    failures: Vec<Failure>,
}

impl KernelError {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<anyhow::Error>) -> Self {
        Self { kind, cause: Some(Arc::new(cause.into())), failures: Vec::new() }
    }

    pub(crate) fn failed(failures: Vec<Failure>) -> Self {
        Self { kind: ErrorKind::Subsystem, cause: None, failures }
    }

    pub(crate) fn interrupted() -> Self {
        Self { kind: ErrorKind::Interrupted, cause: None, failures: Vec::new() }
    }

    /// Keeps what also failed in the shutdown that followed.
    pub(crate) fn followed_by(mut self, later: KernelError) -> Self {
        self.failures.extend(later.failures);
        self
    }

    /// What ended the run.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the run was only cut short by a shutdown request, with nothing having failed.
    pub fn is_interrupted(&self) -> bool {
        self.kind == ErrorKind::Interrupted
    }

    /// Every failure of a subsystem, in the order in which they happened.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The error that belongs to no subsystem: the plan's, the config's, the platform's or that of
    /// the future given to `run`. Use `downcast_ref` to reach its type.
    pub fn reason(&self) -> Option<&anyhow::Error> {
        self.cause.as_deref()
    }
}

/// The same as `Display`, so that `unwrap` and a `main` that returns it print something readable.
impl fmt::Debug for KernelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Listing<'a>(&'a KernelError);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.cause, &self.0.failures[..]) {
            (None, []) => return f.write_str("interrupted by a shutdown request"),
            (None, [only]) => return write!(f, "{only}"),
            (None, several) => write!(f, "{} failures:", several.len())?,
            (Some(cause), _) => write!(f, "{cause:#}")?,
        }
        for failure in &self.0.failures {
            write!(f, "\n  - {}", failure.to_string().replace('\n', "\n    "))?;
        }
        Ok(())
    }
}
