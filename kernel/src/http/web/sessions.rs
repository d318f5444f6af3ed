//! Tasks that a handler leaves running, such as WebSocket sessions.

use std::panic::Location;
use std::time::Duration;

use tokio::time::sleep;
use tracing::Span;

use crate::Context;
use crate::context::Bindings;
use crate::error::Cause;
use crate::scope::{Owner, Stopping, TaskEnd, TaskSpec};

/// Bound as a context, so that a handler's session belongs to the router's contributor.
pub(in crate::http) struct Sessions {
    owner: Owner,
    stream_timeout: Duration,
}

impl Context for Sessions {}

impl Sessions {
    pub(super) fn new(owner: Owner, stream_timeout: Duration) -> Self {
        Self { owner, stream_timeout }
    }

    /// The session is dropped if it goes on for the stream timeout after it was asked to stop.
    #[track_caller]
    pub(in crate::http) fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        name: &'static str,
        session: impl FnOnce(Stopping) -> F,
    ) {
        let timeout = self.stream_timeout;
        let bounded = |stopping: Stopping| {
            let session = session(stopping.clone());
            async move {
                tokio::select! {
                    () = session => {}
                    () = async { stopping.requested().await; sleep(timeout).await } => {}
                }
            }
        };
        let spec = TaskSpec {
            name: name.into(),
            location: Location::caller(),
            bindings: Bindings::capture(),
            span: Span::current(),
        };
        self.owner.spawn_graceful(spec, bounded, |end| {
            if let TaskEnd::Panicked(payload) = end {
                tracing::error!("an HTTP task {}", Cause::panic(&*payload));
            }
        });
    }
}
