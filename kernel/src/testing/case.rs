//! One case of a rehearsal.

use std::fmt;

use kernel_core::OneLine;

use super::Fault;
use crate::event::EventKind;
use crate::{Failure, Stage};

/// One boot of a [`Rehearsal`](super::Rehearsal).
///
/// `Display` gives the name that replays it:
///
/// | Name | Case |
/// |---|---|
/// | `clean` | No fault |
/// | `shutdown` | A shutdown that is requested before the boot |
/// | `Cache:start:hang` | A fault in a hook or a constructor |
/// | `Cache:start:cancel@3` | It is dropped when it waits for the third time |
/// | `Cache/refill:task:panic` | A fault in a task |
/// | `Cache:restart` | A restart through the handle |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case(pub(super) Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Clean,
    EarlyShutdown,
    Hook { subsystem: &'static str, stage: Stage, fault: Fault },
    Task { subsystem: &'static str, task: &'static str, fault: Fault },
    Restart { subsystem: &'static str },
}

impl Case {
    pub(super) const CLEAN: Case = Case(Kind::Clean);

    /// The subsystem that gets the fault, or is restarted.
    pub fn subsystem(&self) -> Option<&'static str> {
        match self.0 {
            Kind::Clean | Kind::EarlyShutdown => None,
            Kind::Hook { subsystem, .. }
            | Kind::Task { subsystem, .. }
            | Kind::Restart { subsystem } => Some(subsystem),
        }
    }

    /// The hook that gets the fault, or [`Stage::Task`]. A constructor's stage is `Start`.
    pub fn stage(&self) -> Option<Stage> {
        match self.0 {
            Kind::Hook { stage, .. } => Some(stage),
            Kind::Task { .. } => Some(Stage::Task),
            Kind::Clean | Kind::EarlyShutdown | Kind::Restart { .. } => None,
        }
    }

    /// The name of the task that gets the fault.
    pub fn task(&self) -> Option<&'static str> {
        if let Kind::Task { task, .. } = self.0 { Some(task) } else { None }
    }

    /// The fault, unless this is the clean case or a restart.
    pub fn fault(&self) -> Option<Fault> {
        match self.0 {
            Kind::EarlyShutdown => Some(Fault::Shutdown),
            Kind::Hook { fault, .. } | Kind::Task { fault, .. } => Some(fault),
            Kind::Clean | Kind::Restart { .. } => None,
        }
    }

    /// Whether its subsystem is restarted through the handle, once the kernel is up.
    pub fn is_restart(&self) -> bool {
        matches!(self.0, Kind::Restart { .. })
    }

    /// The hook or task that this case makes fail.
    pub(super) fn failing(&self) -> Option<(&'static str, Stage)> {
        self.subsystem().zip(self.stage()).filter(|_| self.fault().is_some_and(Fault::fails))
    }

    /// Whether it asks for a shutdown during the boot.
    pub(super) fn interrupts(&self) -> bool {
        let requests = matches!(self.fault(), Some(Fault::Shutdown | Fault::Cancel(_)));
        requests && self.stage() != Some(Stage::Stop)
    }

    pub(super) fn injected(&self, failure: &Failure) -> bool {
        self.failing() == Some((failure.subsystem(), failure.stage()))
            && self.fault().is_some_and(|fault| fault.explains(failure.cause()))
    }

    /// Whether the event tells of the failure that this case injects.
    pub(super) fn caused(&self, event: &EventKind) -> bool {
        match event {
            EventKind::Failed { failure, .. }
            | EventKind::Retrying { failure, .. }
            | EventKind::Restarting { failure, .. } => self.injected(failure),
            EventKind::TaskRestarting { subsystem, cause, .. } => {
                self.failing() == Some((subsystem, Stage::Task))
                    && self.fault().is_some_and(|fault| fault.explains(cause))
            }
            _ => false,
        }
    }

    /// The case that `name` asks for, if that is this one or cancels the same hook elsewhere: real
    /// I/O waits more often in one run than in the next.
    pub(super) fn replaying(mut self, name: &str) -> Option<Case> {
        if let Kind::Hook { fault: Fault::Cancel(wait), .. } = &mut self.0 {
            *wait = name.rsplit_once('@')?.1.parse().ok()?;
        }
        self.is_named(name).then_some(self)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.to_string().eq_ignore_ascii_case(name)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Clean => f.write_str("clean"),
            Kind::EarlyShutdown => f.write_str("shutdown"),
            Kind::Hook { subsystem, stage, fault } => write!(f, "{subsystem}:{stage}:{fault}"),
            Kind::Task { subsystem, task, fault } => {
                write!(f, "{subsystem}/{}:task:{fault}", OneLine(task))
            }
            Kind::Restart { subsystem } => write!(f, "{subsystem}:restart"),
        }
    }
}
