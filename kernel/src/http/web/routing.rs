//! The service that `Web` serves: it hands each request to a router, as contributors come and go.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{ALLOW, RETRY_AFTER};
use http::{HeaderValue, Request, StatusCode};
use tokio::sync::watch;
use tokio::time::sleep;
use tower_service::Service;

use super::config::WebConfig;
use super::grpc;
use super::mount::{Mount, SWEEP_PERIOD};
use super::table::Table;
use crate::Result;
use crate::boot::{HookEnv, LiveCollector};
use crate::scope::Stopping;

pub(super) struct Routing {
    config: WebConfig,
    table: watch::Sender<Arc<Table>>,
    /// Contributors start in parallel, and each builds on the table that it finds.
    editing: Mutex<()>,
    stopping: Stopping,
}

impl Routing {
    pub(super) fn new(config: WebConfig, stopping: Stopping) -> Arc<Self> {
        Arc::new(Self {
            config,
            table: watch::Sender::default(),
            editing: Mutex::new(()),
            stopping,
        })
    }

    fn table(&self) -> Arc<Table> {
        self.table.borrow().clone()
    }

    /// Once `Web` stops, ends the streams that would keep its connections open. Never returns,
    /// since a request that had already arrived may yet open one.
    pub(super) async fn end_streams(self: Arc<Self>) -> Result<()> {
        self.stopping.requested().await;
        loop {
            for mount in self.table().mounts() {
                mount.end_streams(self.config.stream_timeout);
            }
            sleep(SWEEP_PERIOD).await;
        }
    }

    async fn respond(&self, mut request: Request<Body>) -> Response {
        let is_grpc = grpc::is_grpc(request.headers());
        loop {
            let Some((mount, allow)) = self.table().find(&request) else {
                return StatusCode::NOT_FOUND.into_response();
            };
            let refused = match mount.call(request) {
                Ok(response) => {
                    let response = response.await.map(|response| amend(response, is_grpc, allow));
                    return response.unwrap_or_else(|| unavailable(is_grpc));
                }
                Err(refused) => refused,
            };
            let mut tables = self.table.subscribe();
            let is_gone =
                |table: &Arc<Table>| !table.mounts().iter().any(|m| Arc::ptr_eq(m, &mount));
            let patience = refused.returning_since.map_or(Duration::ZERO, |since| {
                self.config.restart_wait.saturating_sub(since.elapsed())
            });
            tokio::select! {
                biased;
                _ = tables.wait_for(is_gone) => request = refused.request,
                () = self.stopping.requested() => return unavailable(is_grpc),
                () = sleep(patience) => return unavailable(is_grpc),
            }
        }
    }
}

impl LiveCollector for Routing {
    fn collect_from(&self, contributors: &[HookEnv]) -> Result<()> {
        let _editing = self.editing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut mounts = self.table().mounts().to_vec();
        mounts.retain(|mount| contributors.iter().all(|new| new.index != mount.contributor));
        for contributor in contributors {
            let mount = |router| Mount::new(contributor, router, &self.config);
            mounts.extend(contributor.take_contributions::<Router>().into_iter().map(mount));
        }
        mounts.sort_by_key(|mount| mount.contributor);
        self.table.send_replace(Arc::new(Table::new(mounts)?));
        Ok(())
    }
}

/// Corrects what a router gets wrong for not knowing that it shares the port.
fn amend(mut response: Response, is_grpc: bool, allow: Option<HeaderValue>) -> Response {
    // tonic's fallback says so with the status 200.
    if !is_grpc && grpc::says_unimplemented(response.headers()) {
        return StatusCode::NOT_FOUND.into_response();
    }
    if let (StatusCode::METHOD_NOT_ALLOWED, Some(allow)) = (response.status(), allow) {
        response.headers_mut().insert(ALLOW, allow);
    }
    response
}

fn unavailable(is_grpc: bool) -> Response {
    if is_grpc {
        return grpc::unavailable();
    }
    (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], "unavailable\n").into_response()
}

/// [`Routing`] as a tower service.
#[derive(Clone)]
pub(super) struct Routed(pub(super) Arc<Routing>);

impl Service<Request<Body>> for Routed {
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let routing = self.0.clone();
        Box::pin(async move { Ok(routing.respond(request).await) })
    }
}
