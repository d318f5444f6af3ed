//! What a running kernel has been asked to do to its `restart` subsystems, in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tokio::sync::{Notify, oneshot};

use super::life::Life;
use crate::boot::lock;
use crate::error::RecoveryError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Restart,
    Stop,
    Start,
}

/// Each names a subsystem by its plan index.
pub(crate) enum Command {
    /// It has failed and is backing off.
    Failed(usize),
    /// Its backoff may be over.
    Due(usize),
    Request(Request),
}

pub(crate) struct Request {
    pub(crate) index: usize,
    pub(crate) action: Action,
    /// The life whose task has asked, if one has.
    pub(crate) caller: Option<Weak<Life>>,
    pub(crate) claim: Claim,
    pub(crate) answer: oneshot::Sender<Result<(), RecoveryError>>,
}

/// Decides between the kernel taking a request up and its sender withdrawing it.
#[derive(Clone, Default)]
pub(crate) struct Claim(Arc<AtomicBool>);

impl Claim {
    /// Whether the caller is the first.
    pub(crate) fn take(&self) -> bool {
        !self.0.swap(true, Ordering::AcqRel)
    }
}

/// Code that the kernel waits for, and that so cannot simply wait for the kernel.
pub(crate) enum Caller {
    Hook,
    Task(Arc<Life>),
}

type Identify = Box<dyn Fn() -> Option<Caller> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Inbox {
    commands: Mutex<VecDeque<Command>>,
    arrived: Notify,
    identify: OnceLock<Identify>,
}

impl Inbox {
    pub(crate) fn identify_callers(
        &self,
        identify: impl Fn() -> Option<Caller> + Send + Sync + 'static,
    ) {
        self.identify.get_or_init(|| Box::new(identify));
    }

    pub(crate) fn caller(&self) -> Option<Caller> {
        self.identify.get()?()
    }

    pub(crate) fn push(&self, command: Command) {
        lock(&self.commands).push_back(command);
        self.arrived.notify_one();
    }

    /// For the one reader. Cancel safe.
    pub(crate) async fn next(&self) -> Command {
        // Commands that need no hook would otherwise never let the thread go.
        tokio::task::consume_budget().await;
        loop {
            if let Some(command) = lock(&self.commands).pop_front() {
                return command;
            }
            self.arrived.notified().await;
        }
    }
}
