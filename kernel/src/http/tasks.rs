//! The tasks of one server: forks of one scope, whose panics stay their own.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::Context;
use crate::boot::polling::{catch_panic, timed};
use crate::error::Cause;
use crate::event::BLOCKING_POLL;
use crate::scope::{Scope, Stopping};

/// What a server needs from whoever runs it.
pub(super) struct Host {
    /// `None` for a server that runs until it is dropped.
    stopping: Option<Stopping>,
    on_blocked: Box<dyn Fn(Duration) + Send + Sync>,
    longest_poll_micros: AtomicU64,
}

impl Host {
    /// `on_blocked` hears of each poll that held its thread for longer than any before it.
    pub(super) fn new(
        stopping: Option<Stopping>,
        on_blocked: impl Fn(Duration) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (on_blocked, longest_poll_micros) = (Box::new(on_blocked), AtomicU64::new(0));
        Arc::new(Self { stopping, on_blocked, longest_poll_micros })
    }

    pub(super) async fn stop_requested(&self) {
        match &self.stopping {
            Some(stopping) => stopping.requested().await,
            None => std::future::pending().await,
        }
    }

    #[cfg(feature = "websocket")]
    pub(super) fn stopping(&self) -> Option<Stopping> {
        self.stopping.clone()
    }

    fn polled(&self, took: Duration) {
        if took >= BLOCKING_POLL {
            let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
            if self.longest_poll_micros.fetch_max(micros, Ordering::Relaxed) < micros {
                (self.on_blocked)(took);
            }
        }
    }
}

/// Bound as a context, so that a handler can reach the server that called it.
#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) scope: Scope,
    pub(super) host: Arc<Host>,
}

impl Context for Tasks {}

impl Tasks {
    #[track_caller]
    pub(super) fn spawn(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let host = self.host.clone();
        // Boxed, because each async wrapper would hold another copy of hyper's large futures.
        let task = timed(Box::pin(task), move |took| host.polled(took));
        self.scope.named(name).fork(async move {
            if let Err(payload) = catch_panic(task).await {
                tracing::error!("an HTTP task {}", Cause::panic(&*payload));
            }
            Ok(())
        });
    }
}
