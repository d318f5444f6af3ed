//! The state of a kernel and of each subsystem.
//!
//! Read a snapshot with `Handle::health`, and follow changes with `Handle::health_changes`.

mod subsystem;
mod view;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use kernel_core::OneLine;
use serde::ser::{Serialize, SerializeStruct, Serializer};

pub use subsystem::{CheckHealth, CheckState, KeysHealth, SubsystemHealth, SubsystemState};

/// Where a kernel is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum KernelState {
    /// The boot is not complete. Live, but not ready.
    Booting,
    /// Live, and ready while every mandatory subsystem is up and passes its checks.
    Running,
    /// A shutdown that no failure caused is under way. Live, but not ready.
    Draining,
    /// It has shut down cleanly. Neither live nor ready.
    Stopped,
    /// A failure is ending it, or has. Neither live nor ready.
    Failed,
}

impl fmt::Display for KernelState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            KernelState::Booting => "booting",
            KernelState::Running => "running",
            KernelState::Draining => "draining",
            KernelState::Stopped => "stopped",
            KernelState::Failed => "failed",
        })
    }
}

/// A kernel's health at one moment. `Display` and `Serialize` give all of it, error texts included.
#[derive(Clone, Debug)]
pub struct Health {
    state: KernelState,
    cause: Option<Arc<str>>,
    subsystems: Vec<SubsystemHealth>,
    /// The plan index of the first of them.
    first_subsystem: usize,
    by_name: Arc<HashMap<&'static str, usize>>,
    /// How many mandatory subsystems are down, or have a check that does not pass.
    unready: usize,
    /// If subsystems were selected, how many of those have not been lost.
    roots_left: Option<usize>,
}

impl Health {
    pub(crate) fn new() -> Self {
        Self {
            state: KernelState::Booting,
            cause: None,
            subsystems: Vec::new(),
            first_subsystem: 0,
            by_name: Arc::default(),
            unready: 0,
            roots_left: None,
        }
    }

    /// Where the kernel is in its life.
    pub fn state(&self) -> KernelState {
        self.state
    }

    /// Whether to send it traffic: it is running, and every mandatory subsystem is up and passes
    /// its checks. Optional subsystems have no say, unless every root that was selected is lost.
    pub fn is_ready(&self) -> bool {
        self.state == KernelState::Running && self.unready == 0 && self.roots_left != Some(0)
    }

    /// Whether to leave the process alone: it is booting, running or draining. Checks have no say,
    /// since a restart does not bring a database back.
    pub fn is_live(&self) -> bool {
        matches!(self.state, KernelState::Booting | KernelState::Running | KernelState::Draining)
    }

    /// Why the kernel is [`KernelState::Failed`].
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    /// Every subsystem, in plan order. Empty until the plan is made.
    pub fn subsystems(&self) -> &[SubsystemHealth] {
        &self.subsystems
    }

    /// The subsystem of exactly this name, if it is in the plan.
    pub fn subsystem(&self, name: &str) -> Option<&SubsystemHealth> {
        self.by_name.get(name).map(|&index| &self.subsystems[index])
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.state, if self.is_ready() { "ready" } else { "not ready" })?;
        if let Some(cause) = &self.cause {
            write!(f, ": {}", OneLine(cause))?;
        }
        self.subsystems.iter().try_for_each(|subsystem| write!(f, "\n  {subsystem}"))
    }
}

impl Serialize for Health {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut health = serializer.serialize_struct("Health", 5)?;
        health.serialize_field("state", &self.state)?;
        health.serialize_field("live", &self.is_live())?;
        health.serialize_field("ready", &self.is_ready())?;
        health.serialize_field("cause", &self.cause())?;
        health.serialize_field("subsystems", &self.subsystems)?;
        health.end()
    }
}
