//! The service that `Web` serves: it hands each request to a router, as contributors come and go.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::body::Body;
use axum::response::Response;
use http::Request;
use tokio::sync::watch;
use tokio::time::sleep;
use tower_service::Service;

use super::config::WebConfig;
use super::endpoint::{Caller, Endpoint, Handlers, Refusal};
use super::layers::{Destination, Layers, Stack};
use super::mount::{Admitted, Down, Mount, SWEEP_PERIOD, StreamLimits};
use super::outline::{Finish, Match};
use super::table::{Contributed, Table};
use crate::Result;
use crate::boot::{HookEnv, LiveCollector};
use crate::scope::Stopping;

pub(super) struct Routing {
    config: WebConfig,
    table: watch::Sender<Arc<Table>>,
    /// The index in the plan of the contributor of `Layers`.
    layers_from: Option<usize>,
    /// Contributors start in parallel, and each builds on the table that it finds.
    editing: Mutex<()>,
    stopping: Stopping,
}

/// A request's way, on which every contributor has admitted it.
struct Admission {
    layers: Option<Admitted<Stack>>,
    /// With the index of the handler.
    router: Result<(Admitted<Handlers>, usize), Refusal>,
    is_route: bool,
}

impl Routing {
    pub(super) fn new(
        config: WebConfig,
        layers_from: Option<usize>,
        stopping: Stopping,
    ) -> Arc<Self> {
        let (table, editing) = (watch::Sender::default(), Mutex::new(()));
        Arc::new(Self { config, table, layers_from, editing, stopping })
    }

    fn table(&self) -> Arc<Table> {
        self.table.borrow().clone()
    }

    /// Once `Web` stops, ends the streams that would keep its connections open. Never returns,
    /// since a request that had already arrived may yet open one.
    pub(super) async fn end_streams(self: Arc<Self>, web: HookEnv) -> Result<()> {
        self.stopping.requested().await;
        let limits = StreamLimits::new(self.config.stream_timeout, web.time_to_drain());
        loop {
            let table = self.table();
            for router in &table.routers {
                router.mount.end_streams(limits);
            }
            if let Some(layers) = &table.layers {
                layers.end_streams(limits);
            }
            sleep(SWEEP_PERIOD).await;
        }
    }

    async fn respond(&self, mut request: Request<Body>) -> Response {
        #[cfg(feature = "prometheus")]
        let mut measurement = super::metrics::Measurement::begin(request.method());
        let mut may_wait = true;
        let (admission, found) = loop {
            let table = self.table();
            let found = table.find(&request);
            #[cfg(feature = "prometheus")]
            if let Some(measurement) = &mut measurement {
                measurement.matched(&found.extensions);
            }
            match Admission::new(&table, &found, &request, may_wait) {
                Ok(admission) => break (admission, found),
                Err(down) => may_wait = Box::pin(self.wait_for_change(&table, down)).await,
            }
        };
        request.extensions_mut().extend(found.extensions);
        let response = admission.respond(request, found.finish).await;
        #[cfg(feature = "prometheus")]
        if let Some(measurement) = measurement {
            measurement.end(response.status());
        }
        response
    }

    /// Returns whether `table` was replaced before the time to wait for a contributor ran out.
    async fn wait_for_change(&self, table: &Arc<Table>, down: Down) -> bool {
        let timeout = down.returning_since.map_or(Duration::ZERO, |since| {
            self.config.restart_wait.saturating_sub(since.elapsed())
        });
        let mut tables = self.table.subscribe();
        tokio::select! {
            biased;
            _ = tables.wait_for(|latest| !Arc::ptr_eq(latest, table)) => true,
            () = self.stopping.requested() => false,
            () = sleep(timeout) => false,
        }
    }

    fn mount_layers(&self, contributor: &HookEnv) -> Result<Arc<Mount<Stack>>> {
        let [layers] =
            contributor.take_contributions::<Layers>().try_into().map_err(|all: Vec<Layers>| {
                let (name, count) = (contributor.name(), all.len());
                anyhow!(
                    "`{name}` contributed {count} `Layers`, and `Web` takes exactly one\n\
                     help: add every layer to one `Layers::new()`"
                )
            })?;
        let bindings = contributor.task_bindings();
        Ok(Mount::new(contributor, &self.config, |_, _| Stack { layers, bindings }))
    }
}

impl Admission {
    /// Fails only if the request `may_wait`. Otherwise a contributor that is down makes it a 503.
    fn new(
        table: &Table,
        found: &Match,
        request: &Request<Body>,
        may_wait: bool,
    ) -> Result<Self, Down> {
        let refuse = |down| if may_wait { Err(down) } else { Ok(Err(Refusal::Unavailable)) };
        let is_route = found.label.map_or(found.finish.allow.is_some(), |label| label.is_route);
        let layers = match table.layers.as_ref().map(|it| it.admit(request)).transpose() {
            Ok(layers) => layers,
            Err(down) => return Ok(Self { layers: None, router: refuse(down)?, is_route }),
        };
        let router = match found.label {
            Some(label) => match table.router(label.router).mount.admit(request) {
                Ok(router) => Ok((router, label.handler)),
                Err(down) => refuse(down)?,
            },
            None if is_route => Err(Refusal::MethodNotAllowed),
            None => Err(Refusal::NotFound),
        };
        Ok(Self { layers, router, is_route })
    }

    async fn respond(self, request: Request<Body>, finish: Finish) -> Response {
        let Self { layers, router, is_route } = self;
        let caller = Caller::of(&request);
        let or_unavailable = |response: Option<Response>| {
            response.unwrap_or_else(|| Refusal::Unavailable.response(caller))
        };
        let response = match (layers, router) {
            (None, Err(refusal)) => Some(refusal.response(caller)),
            (None, Ok((router, index))) => {
                let call =
                    |handlers, request| Endpoint::Handler(handlers, index).call(request, None);
                router.run(request, call).await
            }
            (Some(layers), router) => {
                let through = async move |stack: Arc<Stack>, request| {
                    let call =
                        |endpoint, request| stack.call(request, Destination { endpoint, is_route });
                    match router {
                        Err(refusal) => call(Endpoint::Refusal(refusal), request).await,
                        Ok((router, index)) => {
                            let call = |handlers, request| {
                                call(Endpoint::Handler(handlers, index), request)
                            };
                            or_unavailable(router.run(request, call).await)
                        }
                    }
                };
                Box::pin(layers.run(request, through)).await
            }
        };
        finish.apply(or_unavailable(response))
    }
}

impl LiveCollector for Routing {
    fn collect_from(&self, contributors: &[HookEnv]) -> Result<()> {
        let _editing = self.editing.lock().unwrap_or_else(PoisonError::into_inner);
        let table = self.table();
        let mut routers = table.routers.clone();
        routers.retain(|old| contributors.iter().all(|new| new.index != old.id.contributor));
        // Until their contributor has started, the layers are down and not absent.
        let mut layers = table.layers.clone().or_else(|| self.layers_from.map(|_| Mount::down()));
        for contributor in contributors {
            let given = contributor.take_contributions::<Router>().into_iter().enumerate();
            routers.extend(
                given.map(|(at, router)| Contributed::new(contributor, at, router, &self.config)),
            );
            if self.layers_from == Some(contributor.index) {
                layers = Some(self.mount_layers(contributor)?);
            }
        }
        self.table.send_replace(Arc::new(Table::new(routers, layers)?));
        Ok(())
    }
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
