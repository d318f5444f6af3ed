//! Restarts, stops and starts a subsystem through the handle.

use kernel_core::machine::Action;
use kernel_core::{Descriptor, Kind, Node, Plan};
use tokio::sync::oneshot;

use super::epoch::Access;
use super::handle::Handle;
use super::inbox::Message;
use crate::context::{Context, Viewer};
use crate::error::RecoveryError;

/// Bound in work that a second subsystem waits for before it stops, as a handler is inside `Layers`.
/// It holds that one's index in the plan.
#[cfg_attr(not(feature = "http"), allow(dead_code, reason = "only `Web` binds it"))]
pub(crate) struct AlsoAwaitedBy(pub(crate) usize);

impl Context for AlsoAwaitedBy {}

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
    /// A request waits until the boot has given every subsystem its turn to start, and for earlier
    /// requests about the same subsystem. A task may restart its own subsystem: the call returns just
    /// before that task is asked to stop. If a task's subsystem stops before its request has been
    /// taken up, the request is withdrawn.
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
        let caller = self.caller(index, action)?;
        let (answer, answered) = oneshot::channel();
        let _unless_ended =
            self.shared.inbox.send(Message::Request { index, action, caller, answer });
        tokio::select! {
            biased;
            answer = answered => answer.unwrap_or(Err(RecoveryError::ShuttingDown)),
            _ = self.shutdown_requested() => Err(RecoveryError::ShuttingDown),
        }
    }

    /// The subsystem and the epoch whose task is running here, if any. The kernel waits for those.
    fn caller(
        &self,
        subject: usize,
        action: Action,
    ) -> Result<Option<(usize, u64)>, RecoveryError> {
        let Some(graph) = self.shared.graph.get().and_then(std::sync::Weak::upgrade) else {
            return Ok(None);
        };
        let Some(viewer) = graph.slots.current_viewer() else { return Ok(None) };
        let Some(index) = viewer.subsystem() else { return Ok(None) };
        let epoch = graph.unit(index).epoch();
        // A hook's contexts may have been carried to a task that outlives the hook.
        if !matches!(viewer, Viewer::Task(_)) && epoch.access() != Access::Offered {
            return Err(RecoveryError::FromHook);
        }
        // Of two that wait for the caller, the one that stops first must not wait for its answer.
        let stops = |it| it == subject || graph.plan.removed_with(subject).contains(&it);
        if let Ok(other) = AlsoAwaitedBy::try_with(|it| it.0)
            && !matches!(action, Action::Start)
            && stops(other)
            && (other > index || !stops(index))
        {
            return Ok(Some((other, graph.unit(other).epoch().number)));
        }
        Ok(Some((index, epoch.number)))
    }
}
