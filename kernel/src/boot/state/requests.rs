//! Restarts, stops and starts a subsystem through the handle.

use std::sync::Arc;

use kernel_core::{Descriptor, Kind, Node, Plan};
use tokio::sync::oneshot;

use super::handle::Handle;
use super::inbox::{Action, Caller, Claim, Command, Request};
use crate::error::RecoveryError;

enum Subject<'a> {
    Node(&'static Descriptor),
    Named(&'a str),
}

impl Subject<'_> {
    fn find(&self, plan: &Plan) -> Result<usize, RecoveryError> {
        let subsystems = || {
            let nodes = plan.nodes().iter().map(|node| node.descriptor);
            nodes.filter(|node| node.kind == Kind::Subsystem)
        };
        let (name, node) = match *self {
            Subject::Node(node) => (node.name, Some(node)),
            Subject::Named(name) => {
                (name, subsystems().find(|node| node.name.eq_ignore_ascii_case(name)))
            }
        };
        let index = node.and_then(|node| plan.index_of(node));
        let index = index.ok_or_else(|| RecoveryError::Unknown { name: name.to_owned() })?;
        let node = &plan.nodes()[index];
        if !node.runs() || !node.descriptor.restart {
            return Err(RecoveryError::NotRestartable { subsystem: node.descriptor.name });
        }
        Ok(index)
    }
}

impl Handle {
    /// Stops a `restart` subsystem after its dependents, and builds them all again in order.
    ///
    /// Requests are served one at a time, once the boot has started everything. A task that this
    /// very request stops cannot wait for the end of it, and gets `Ok` when its turn to stop comes.
    /// If a task's subsystem is stopped before the request's turn, the request is withdrawn.
    ///
    /// ```standalone_crate
    /// use kernel::prelude::*;
    ///
    /// struct Client;
    ///
    /// #[subsystem(restart)]
    /// impl Client {
    ///     fn new() -> Self {
    ///         Self
    ///     }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> kernel::Result<()> {
    /// let app = Kernel::builder().boot().await?;
    /// app.handle().restart::<Client>().await?;
    /// assert_eq!(app.handle().health().subsystem("Client").unwrap().generation(), 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If it is not a `restart` subsystem of this kernel, is held down, or needs one that is down;
    /// if a constructor fails, which is then tried again as after any failure; and if the kernel
    /// shuts down first.
    ///
    /// # Cancel safety
    /// Once polled, dropping this future does not withdraw the request.
    pub async fn restart<S: Node>(&self) -> Result<(), RecoveryError> {
        self.request(Subject::Node(S::DESCRIPTOR.get()), Action::Restart).await
    }

    /// [`restart`](Self::restart) by name, in any letter case.
    ///
    /// # Errors
    /// As `restart`.
    pub async fn restart_named(&self, name: &str) -> Result<(), RecoveryError> {
        self.request(Subject::Named(name), Action::Restart).await
    }

    /// Stops a `restart` subsystem after its dependents, and holds them down until
    /// [`start`](Self::start). While a mandatory one is down, the kernel is not ready.
    ///
    /// It is served as [`restart`](Self::restart) is.
    ///
    /// # Errors
    /// If it is not a `restart` subsystem of this kernel, or the kernel shuts down first. If a task
    /// or a `#[stop]` fails or hangs on the way down, the subsystem is held all the same.
    pub async fn stop<S: Node>(&self) -> Result<(), RecoveryError> {
        self.request(Subject::Node(S::DESCRIPTOR.get()), Action::Stop).await
    }

    /// [`stop`](Self::stop) by name, in any letter case.
    ///
    /// # Errors
    /// As `stop`.
    pub async fn stop_named(&self, name: &str) -> Result<(), RecoveryError> {
        self.request(Subject::Named(name), Action::Stop).await
    }

    /// Builds a `restart` subsystem that is down, and then its dependents. One that runs is left
    /// alone.
    ///
    /// It is served as [`restart`](Self::restart) is.
    ///
    /// # Errors
    /// As `restart`. The hold is lifted even if it cannot start yet.
    pub async fn start<S: Node>(&self) -> Result<(), RecoveryError> {
        self.request(Subject::Node(S::DESCRIPTOR.get()), Action::Start).await
    }

    /// [`start`](Self::start) by name, in any letter case.
    ///
    /// # Errors
    /// As `start`.
    pub async fn start_named(&self, name: &str) -> Result<(), RecoveryError> {
        self.request(Subject::Named(name), Action::Start).await
    }

    async fn request(&self, subject: Subject<'_>, action: Action) -> Result<(), RecoveryError> {
        if self.is_shutting_down() {
            return Err(RecoveryError::ShuttingDown);
        }
        let index = subject.find(self.shared.plan.get().ok_or(RecoveryError::NotBooted)?)?;
        let caller = match self.shared.inbox.caller() {
            Some(Caller::Hook) => return Err(RecoveryError::FromHook),
            Some(Caller::Task(life)) if !life.is_present() => {
                return Err(RecoveryError::CallerStopping);
            }
            Some(Caller::Task(life)) => Some(life),
            None => None,
        };
        let caller_stopping = async {
            match &caller {
                Some(life) => life.leaving.wait().await,
                None => std::future::pending().await,
            }
        };

        let (claim, (answer, answered)) = (Claim::default(), oneshot::channel());
        let caller = caller.as_ref().map(Arc::downgrade);
        let request = Request { index, action, caller, claim: claim.clone(), answer };
        self.shared.inbox.push(Command::Request(request));
        tokio::select! {
            biased;
            answer = answered => answer.unwrap_or(Err(RecoveryError::ShuttingDown)),
            _ = self.shutdown_requested() => Err(RecoveryError::ShuttingDown),
            // The kernel is about to wait for the caller, so the caller must not wait for it.
            _ = caller_stopping => {
                if claim.take() { Err(RecoveryError::CallerStopping) } else { Ok(()) }
            }
        }
    }
}
