//! Tasks that a handler leaves running, such as WebSocket sessions.

use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;

use kernel_scope::internal::problem;
use tracing::Span;

use super::exchange::Exchanges;
use crate::Context;
use crate::context::Bindings;
use crate::error::Cause;
use crate::http::activity::StreamLink;
use crate::scope::{Owner, Stopping, TaskEnd, TaskSpec};

/// Bound as a context, so that a handler's session belongs to the router's contributor.
pub(in crate::http) struct Sessions {
    owner: Owner,
    exchanges: Exchanges,
}

impl Context for Sessions {}

impl Sessions {
    pub(super) fn new(owner: Owner, exchanges: Exchanges) -> Self {
        Self { owner, exchanges }
    }

    /// A drain asks the session to stop, and then treats it like any other stream.
    #[track_caller]
    pub(in crate::http) fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        name: &'static str,
        link: Arc<StreamLink>,
        session: impl FnOnce(Stopping) -> F,
    ) {
        let in_flight = self.exchanges.begin_session(link);
        let bounded = |stopping: Stopping| {
            let session = session(stopping);
            async move {
                tokio::select! {
                    biased;
                    () = session => {}
                    () = poll_fn(|cx| in_flight.poll_cancelled(cx)) => {}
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
                problem!(ERROR, "an HTTP task {}", Cause::panic(&*payload));
            }
        });
    }
}
