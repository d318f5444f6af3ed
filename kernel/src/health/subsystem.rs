//! One subsystem's part of a health snapshot.

use std::fmt;
use std::sync::Arc;

use kernel_core::OneLine;
use serde::ser::{Serialize, SerializeStruct, Serializer};

/// Where a subsystem is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SubsystemState {
    /// No hook of it has run.
    Pending,
    /// Its `initialize` is running.
    Initializing,
    /// It waits for its turn to start.
    Initialized,
    /// Its `start` or its constructor is running.
    Starting,
    /// It has started.
    Running,
    /// It has started, and one of its checks fails.
    Unhealthy,
    /// It has started, and one of its tasks has failed: for good if it is optional, or until that
    /// task runs again. Or it stands for the keys of a type, and one of them has failed.
    Degraded,
    /// One of its hooks or tasks failed. Final.
    Failed,
    /// Something that it `depends_on` failed or is disabled. Final.
    Skipped,
    /// It switched itself off. Final.
    Disabled,
    /// Its context was supplied from outside, so it never runs. Final.
    Replaced,
    /// Its tasks are ending, or its `stop` or `discard` is running.
    Stopping,
    /// It has been torn down.
    Stopped,
    /// It is a `restart` subsystem that waits to be rebuilt, or is held down.
    Down,
}

impl SubsystemState {
    /// A final state outlasts the teardown that follows it, so the reason stays readable.
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::Failed | Self::Skipped | Self::Disabled | Self::Replaced)
    }
}

impl fmt::Display for SubsystemState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Initializing => "initializing",
            Self::Initialized => "initialized",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Unhealthy => "unhealthy",
            Self::Degraded => "degraded",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Disabled => "disabled",
            Self::Replaced => "replaced",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Down => "down",
        })
    }
}

/// A subsystem's health at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubsystemHealth {
    pub(super) name: &'static str,
    pub(super) optional: bool,
    /// Whether it is a root that was selected, as opposed to needed or planned by default.
    pub(super) selected: bool,
    /// Never `Unhealthy`, which follows from `checks`.
    pub(super) state: SubsystemState,
    pub(super) cause: Option<Arc<str>>,
    pub(super) restarts: u64,
    pub(super) last_restart: Option<Arc<str>>,
    pub(super) checks: Vec<CheckHealth>,
    /// Tasks that have failed and will run again, each with the reason.
    pub(super) failing_tasks: Vec<(Arc<str>, Arc<str>)>,
    pub(super) keys: Option<Arc<KeysHealth>>,
    pub(super) generation: u64,
    pub(super) attempts: u32,
    /// The epoch whose checks and tasks are shown.
    pub(super) epoch: Option<u64>,
    /// From a failure or a request until it has started again.
    pub(super) down: bool,
}

impl SubsystemHealth {
    pub(super) fn new(name: &'static str, optional: bool, state: SubsystemState) -> Self {
        Self {
            name,
            optional,
            selected: false,
            state,
            cause: None,
            restarts: 0,
            last_restart: None,
            checks: Vec::new(),
            failing_tasks: Vec::new(),
            keys: None,
            generation: 1,
            attempts: 0,
            epoch: None,
            down: false,
        }
    }

    /// Its name in the plan.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether the kernel can be ready without it.
    pub fn is_optional(&self) -> bool {
        self.optional
    }

    /// Where it is in its life.
    pub fn state(&self) -> SubsystemState {
        match (self.state, self.first_problem()) {
            (SubsystemState::Running, Some(_)) => SubsystemState::Unhealthy,
            (SubsystemState::Running, None)
                if !self.failing_tasks.is_empty() || self.failed_key().is_some() =>
            {
                SubsystemState::Degraded
            }
            (state, _) => state,
        }
    }

    /// Why it failed, was skipped, is down, or became degraded or unhealthy.
    pub fn cause(&self) -> Option<&str> {
        let task = || self.failing_tasks.first().map(|(_, problem)| &**problem);
        self.cause
            .as_deref()
            .or_else(|| self.first_problem())
            .or_else(task)
            .or_else(|| self.failed_key())
    }

    /// Which of its generations this is, from 1. Only a `restart` subsystem has more than one.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// How often its `start` or its constructor has been called for this generation. Only `retry`
    /// makes it more than 1.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// How often its supervised tasks have been restarted, all together.
    pub fn restarts(&self) -> u64 {
        self.restarts
    }

    /// Which task was restarted last, and why.
    pub fn last_restart(&self) -> Option<&str> {
        self.last_restart.as_deref()
    }

    /// Its checks, in the order of registration. They are gone once it fails or begins to stop.
    pub fn checks(&self) -> &[CheckHealth] {
        &self.checks
    }

    /// If it stands for the keys of a type, how they are.
    pub fn keys(&self) -> Option<&KeysHealth> {
        self.keys.as_deref()
    }

    fn failed_key(&self) -> Option<&str> {
        self.keys()?.causes.first().map(String::as_str)
    }

    fn first_problem(&self) -> Option<&str> {
        self.checks.iter().find_map(CheckHealth::problem)
    }

    pub(super) fn is_lost_root(&self) -> bool {
        use SubsystemState::{Disabled, Failed, Skipped};
        self.selected && (self.down || matches!(self.state, Failed | Skipped | Disabled))
    }

    pub(super) fn blocks_readiness(&self) -> bool {
        let failing = |check: &CheckHealth| check.state != CheckState::Passing;
        !self.optional && (self.down || self.checks.iter().any(failing))
    }
}

impl fmt::Display for SubsystemHealth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", OneLine(self.name), self.state())?;
        if let Some(cause) = &self.cause {
            write!(f, ": {}", OneLine(cause))?;
        }
        if self.restarts > 0 {
            write!(f, "; restarts: {}", self.restarts)?;
        }
        if self.generation > 1 {
            write!(f, "; generation {}", self.generation)?;
        }
        if self.attempts > 1 {
            write!(f, "; attempts: {}", self.attempts)?;
        }
        if let Some(keys) = self.keys() {
            write!(f, "; keys: {} open, {} failed", keys.open, keys.failed)?;
            keys.causes.iter().try_for_each(|cause| write!(f, "; {}", OneLine(cause)))?;
        }
        for (_, problem) in &self.failing_tasks {
            write!(f, "; {}", OneLine(problem))?;
        }
        for check in &self.checks {
            write!(f, "; check `{}` ", OneLine(&check.name))?;
            match (check.state, check.problem()) {
                (_, Some(problem)) => write!(f, "fails: {}", OneLine(problem))?,
                (CheckState::Pending, None) => f.write_str("has no answer yet")?,
                (_, None) => f.write_str("passes")?,
            }
        }
        Ok(())
    }
}

impl Serialize for SubsystemHealth {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Left out until they say something, so a graph without recovery reads as it always has.
        let counts = [("generation", self.generation), ("attempts", self.attempts.into())];
        let counts: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 1).collect();
        let mut subsystem = serializer.serialize_struct(
            "SubsystemHealth",
            7 + counts.len() + usize::from(self.keys.is_some()),
        )?;
        subsystem.serialize_field("name", self.name)?;
        subsystem.serialize_field("optional", &self.optional)?;
        subsystem.serialize_field("state", &self.state())?;
        subsystem.serialize_field("cause", &self.cause())?;
        subsystem.serialize_field("restarts", &self.restarts)?;
        subsystem.serialize_field("last_restart", &self.last_restart())?;
        subsystem.serialize_field("checks", &self.checks)?;
        for (key, count) in counts {
            subsystem.serialize_field(key, &count)?;
        }
        if let Some(keys) = self.keys() {
            subsystem.serialize_field("keys", keys)?;
        }
        subsystem.end()
    }
}

/// The keys of one type at one moment. They have no say in readiness.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct KeysHealth {
    pub(crate) open: usize,
    pub(crate) failed: usize,
    pub(crate) causes: Vec<String>,
}

impl KeysHealth {
    /// How many are open.
    pub fn open(&self) -> usize {
        self.open
    }

    /// How many have failed and not opened since, or are open with a check or a task that fails.
    pub fn failed(&self) -> usize {
        self.failed
    }

    /// What is wrong with up to three of those.
    pub fn causes(&self) -> &[String] {
        &self.causes
    }
}

/// What a check last said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckState {
    /// Its first run has not ended. This does not count as passing.
    Pending,
    /// It returned `Ok` in time.
    Passing,
    /// It returned an error, panicked or ran out of time.
    Failing,
}

/// The latest answer of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckHealth {
    pub(super) name: Arc<str>,
    pub(super) state: CheckState,
    pub(super) problem: Option<Arc<str>>,
}

impl CheckHealth {
    /// The name it was registered under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it last said.
    pub fn state(&self) -> CheckState {
        self.state
    }

    /// Why it is failing.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}

impl Serialize for CheckHealth {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut check = serializer.serialize_struct("CheckHealth", 3)?;
        check.serialize_field("name", self.name())?;
        check.serialize_field("state", &self.state)?;
        check.serialize_field("problem", &self.problem())?;
        check.end()
    }
}
