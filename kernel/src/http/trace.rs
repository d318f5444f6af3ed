//! Gives each request a trace of its own.

use std::task::{Context, Poll};

use tower_service::Service;
use tracing::Instrument;
use tracing::instrument::Instrumented;

use crate::boot::subsystem_span;

/// Runs each request in a new span of the subsystem that serves it. The span of the connection's
/// task lasts until the shutdown, and would put all requests in one trace.
#[derive(Clone)]
pub(super) struct OwnTrace<S> {
    pub(super) subsystem: &'static str,
    pub(super) service: S,
}

impl<S: Service<R>, R> Service<R> for OwnTrace<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Instrumented<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(cx)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let span = subsystem_span(self.subsystem, None);
        span.in_scope(|| self.service.call(request)).instrument(span)
    }
}
