//! One subsystem of a running kernel, through all its generations.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use kernel_core::{Descriptor, PlanNode};
use tokio::time::Instant;

use super::life::{Life, State};
use super::restart::{Budget, Restart};
use crate::boot::lock;
use crate::scope::Owner;

/// Whether a `restart` subsystem is meant to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It runs whenever what it needs does.
    Wanted,
    /// It failed, and is rebuilt at this time.
    BackingOff(Instant),
    /// `Handle::stop` holds it down.
    Held,
    /// It failed past its limit. If it is gone, only a request brings it back.
    GaveUp,
}

pub(crate) struct Recovery {
    pub(crate) standing: Standing,
    /// `None` until it first fails, and again once a request has forgiven its failures.
    pub(crate) budget: Option<Budget>,
    pub(crate) generation: u64,
    /// It is mandatory, and the boot waits for it to start for the first time.
    pub(crate) awaited_by_boot: bool,
}

impl Recovery {
    pub(crate) fn next_generation(&mut self) -> u64 {
        self.generation += 1;
        self.generation
    }

    /// A request gives a subsystem that had given up a fresh limit.
    pub(crate) fn request(&mut self, standing: Standing) {
        if std::mem::replace(&mut self.standing, standing) == Standing::GaveUp {
            self.budget = None;
        }
    }
}

/// The `retry` and `restart` of a subsystem's attribute.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    pub(crate) retry: Option<Restart>,
    pub(crate) restart: Option<Restart>,
}

pub(crate) struct Unit {
    pub(crate) descriptor: &'static Descriptor,
    pub(crate) optional: bool,
    /// The `restart` subsystems that depend on it or collect from it.
    pub(crate) followers: Vec<usize>,
    /// Each is a `Weak<dyn LiveCollector>`, a type that this room cannot name.
    pub(crate) live_collectors: Mutex<Vec<Box<dyn Any + Send>>>,
    pub(crate) recovery: Mutex<Recovery>,
    /// They are the user's expressions, so the first hook evaluates them.
    pub(crate) rules: OnceLock<Rules>,
    life: Mutex<Arc<Life>>,
}

impl Unit {
    pub(crate) fn new(node: &PlanNode, root: &Owner) -> Self {
        let descriptor = node.descriptor;
        let recovery = Recovery {
            standing: Standing::Wanted,
            budget: None,
            generation: 1,
            awaited_by_boot: !node.optional,
        };
        Self {
            descriptor,
            optional: node.optional,
            followers: Vec::new(),
            live_collectors: Mutex::default(),
            recovery: Mutex::new(recovery),
            rules: OnceLock::new(),
            life: Mutex::new(Life::new(descriptor.name, root)),
        }
    }

    /// Its latest life.
    pub(crate) fn life(&self) -> Arc<Life> {
        lock(&self.life).clone()
    }

    pub(super) fn renew(&self, root: &Owner) -> Arc<Life> {
        let life = Life::new(self.descriptor.name, root);
        let _dropped_outside_the_lock = std::mem::replace(&mut *lock(&self.life), life.clone());
        life
    }

    pub(crate) fn state(&self) -> State {
        lock(&self.life).state()
    }

    pub(crate) fn standing(&self) -> Standing {
        lock(&self.recovery).standing
    }

    pub(crate) fn is_awaited_by_boot(&self) -> bool {
        lock(&self.recovery).awaited_by_boot
    }

    /// Whether it has started, and has not failed in a way that will take it down.
    pub(crate) fn is_serving(&self) -> bool {
        self.state() == State::Started && !matches!(self.standing(), Standing::BackingOff(_))
    }

    pub(crate) fn rules(&self) -> Rules {
        self.rules.get().copied().unwrap_or_default()
    }

    /// Whether a failure may lead to another call of its constructor.
    pub(crate) fn is_repeatable(&self) -> bool {
        let Rules { retry, restart } = self.rules();
        retry.is_some() || restart.is_some()
    }
}
