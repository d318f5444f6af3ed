//! What went wrong: one subsystem's [`Failure`], and the [`KernelError`] that lists them all.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::machine::Hook;

use crate::unwind::{drop_payload, panic_message, pool, shielded};

const NO_MESSAGE: &str = "an error whose `Display` or `source` panics";

/// A step in the life of a subsystem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Its `initialize` hook.
    Initialize,
    /// Its `start` hook, or its constructor.
    Start,
    /// One of its tasks, at any time.
    Task,
    /// The wait for its tasks to end, before `stop` or `discard`.
    Drain,
    /// Its `stop` hook, and the drop of its value.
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

#[doc(hidden)]
impl From<Hook> for Stage {
    fn from(hook: Hook) -> Self {
        match hook {
            Hook::Initialize => Stage::Initialize,
            Hook::Start => Stage::Start,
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
        Cause::Panic(panic_message(payload).to_owned())
    }

    /// [`panic`](Self::panic), for a payload that must also be dropped safely.
    pub(crate) fn caught(payload: Box<dyn Any + Send>) -> Self {
        let cause = Self::panic(&*payload);
        drop_payload(payload);
        cause
    }

    /// Its text, whatever a user's error does when it is printed or dropped.
    pub(crate) fn into_message(self) -> String {
        let failure = Failure::new("", Stage::Task, self);
        failure.cause.discard();
        failure.message.to_string()
    }

    /// Lets go of it, without running an error's destructor on this thread.
    pub(crate) fn discard(self) {
        if let Cause::Error(error) = self {
            Arc::into_inner(error).into_iter().for_each(pool::discard);
        }
    }
}

/// Reads the message of a user's error, once, in the task that returned it. An error that panics
/// instead is exchanged for a stand-in, so that it harms nobody who prints it later.
fn read_message(error: Arc<anyhow::Error>) -> (Arc<anyhow::Error>, Arc<str>) {
    match shielded(|| format!("{error:#}")) {
        Some(message) => (error, message.into()),
        None => {
            Cause::Error(error).discard();
            (Arc::new(anyhow::Error::msg(NO_MESSAGE)), NO_MESSAGE.into())
        }
    }
}

fn message_of(error: &anyhow::Error) -> String {
    shielded(|| format!("{error:#}")).unwrap_or_else(|| NO_MESSAGE.to_owned())
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Error(error) => f.write_str(&message_of(error)),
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
///
/// An error's text is read once, by the task that returned it. One whose `Display` panics is still the
/// failure, under a stand-in text.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) subsystem: &'static str,
    pub(crate) stage: Stage,
    pub(crate) cause: Cause,
    /// The text of `cause`, so that printing a failure runs none of the user's code.
    pub(crate) message: Arc<str>,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) key: Option<Arc<str>>,
    /// The task tree at a missed deadline, as text.
    pub(crate) stuck: Option<Arc<str>>,
}

impl Failure {
    pub(crate) fn new(subsystem: &'static str, stage: Stage, cause: Cause) -> Self {
        let (cause, message) = match cause {
            Cause::Error(error) => {
                let (error, message) = read_message(error);
                (Cause::Error(error), message)
            }
            Cause::Panic(_) | Cause::Timeout(_) => (cause.clone(), cause.to_string().into()),
        };
        Self { subsystem, stage, cause, message, task: None, key: None, stuck: None }
    }

    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// The text of its key, if the subsystem exists for each key.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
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
        let Self { subsystem, stage, message: cause, .. } = self;
        write!(f, "`{subsystem}`")?;
        if let Some(key) = &self.key {
            write!(f, " of key `{key}`")?;
        }
        match (&self.task, stage) {
            (Some(task), _) => write!(f, " failed in task `{task}`: {cause}")?,
            (None, Stage::Drain) => write!(f, " failed to drain its tasks: {cause}")?,
            (None, _) => write!(f, " failed to {stage}: {cause}")?,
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
    /// No plan could be made. No subsystem was initialized.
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

    /// For an error that a user's code returned.
    pub(crate) fn from_user(kind: ErrorKind, cause: anyhow::Error) -> Self {
        Self { kind, cause: Some(read_message(Arc::new(cause)).0), failures: Vec::new() }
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
            (Some(cause), _) => f.write_str(&message_of(cause))?,
        }
        for failure in &self.0.failures {
            write!(f, "\n  - {}", failure.to_string().replace('\n', "\n    "))?;
        }
        Ok(())
    }
}

/// Why a request to restart, stop or start a subsystem was not carried out in full.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum RecoveryError {
    /// The plan has no subsystem of this name.
    #[error("this kernel has no subsystem `{}`", kernel_core::OneLine(name))]
    #[non_exhaustive]
    Unknown { name: String },
    /// The subsystem is not marked `restart`, or was replaced.
    #[error("`{subsystem}` cannot be rebuilt: it is not `#[subsystem(restart)]`, or was replaced")]
    #[non_exhaustive]
    NotRestartable { subsystem: &'static str },
    /// The subsystem is held down, which only `start` undoes.
    #[error("`{subsystem}` is held down; `start` brings it back")]
    #[non_exhaustive]
    Held { subsystem: &'static str },
    /// The subsystem needs `dependency`, which is down. It starts when that does.
    #[error("`{subsystem}` waits for `{dependency}`, which is down")]
    #[non_exhaustive]
    DependencyDown { subsystem: &'static str, dependency: &'static str },
    /// The subsystem, or one that follows it, failed on the way.
    #[error(transparent)]
    Failed(Failure),
    /// The kernel has no plan yet.
    #[error("the kernel has not begun to boot")]
    NotBooted,
    /// A shutdown came first.
    #[error("the kernel is shutting down")]
    ShuttingDown,
    /// A hook or a constructor asked. The kernel waits for those, so ask from a task.
    #[error("a hook or a constructor cannot wait for a restart; ask from a task")]
    FromHook,
    /// The asking task's own subsystem began to stop for another reason. A request that had not been
    /// taken up by then is withdrawn.
    #[error("the subsystem that made the request is stopping, and cannot wait for it")]
    CallerStopping,
}
