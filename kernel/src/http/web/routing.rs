//! The service that `Web` serves: it hands each request to a router, as contributors come and go.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::body::Body;
use axum::extract::MatchedPath;
use axum::response::Response;
use axum::routing::future::RouteFuture;
use http::header::ALLOW;
use http::{Method, Request};
use tokio::sync::watch;
use tokio::time::sleep;
use tower::service_fn;
use tower_service::Service;

use super::config::WebConfig;
use super::endpoint::{Caller, Refusal, Services};
use super::handling::Handling;
use super::layers::Layers;
use super::mount::{Down, Mount, SWEEP_PERIOD, StreamLimits};
use super::outline::Label;
use super::probes::ProbeRoutes;
use super::table::{Contributed, Table};
use crate::Result;
use crate::boot::{HookEnv, LiveCollector};
use crate::scope::Stopping;

pub(super) struct Routing {
    config: WebConfig,
    current: watch::Sender<Current>,
    /// The index in the plan of the contributor of `Layers`.
    layers_from: Option<usize>,
    probes: Option<ProbeRoutes>,
    /// Contributors start in parallel, and each builds on the table that it finds.
    editing: Mutex<()>,
    stopping: Stopping,
    this: Weak<Self>,
}

/// A table, and the router that leads each request to its [`Entrance`].
#[derive(Default)]
struct Current {
    table: Arc<Table>,
    router: Router,
}

impl Routing {
    pub(super) fn new(
        config: WebConfig,
        layers_from: Option<usize>,
        probes: Option<ProbeRoutes>,
        stopping: Stopping,
    ) -> Arc<Self> {
        let (current, editing) = (watch::Sender::default(), Mutex::new(()));
        Arc::new_cyclic(|this| Self {
            config,
            current,
            layers_from,
            probes,
            editing,
            stopping,
            this: this.clone(),
        })
    }

    fn table(&self) -> Arc<Table> {
        self.current.borrow().table.clone()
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

    /// For a request that the merged router cannot place, or that may have to wait for a contributor.
    async fn look_up_and_respond(&self, mut request: Request<Body>) -> Response {
        let mut may_wait = true;
        let (found, layers, router) = loop {
            let table = self.table();
            let found = table.find(&request);
            let (down, layers) = match (table.admit_to_layers(), found.label) {
                (Err(down), _) => (down, None),
                (Ok(layers), Some(label)) => match table.admit(label) {
                    Ok(router) => break (found, layers, Ok(router)),
                    Err(down) => (down, layers),
                },
                (Ok(layers), None) if found.allow.is_some() => {
                    break (found, layers, Err(Refusal::MethodNotAllowed));
                }
                (Ok(layers), None) => break (found, layers, Err(Refusal::NotFound)),
            };
            if !may_wait {
                break (found, layers, Err(Refusal::Unavailable));
            }
            drop(layers);
            may_wait = self.wait_for_change(&table, down).await;
        };
        // After a restart, another route may have matched.
        request.extensions_mut().remove::<MatchedPath>();
        request.extensions_mut().extend(found.extensions);
        let is_route = found.label.map_or(found.allow.is_some(), |label| label.is_route);
        let mut response = Handling::new(request, layers, router, is_route).await;
        if let Some(allow) = found.allow {
            response.headers_mut().entry(ALLOW).or_insert(allow);
        }
        response
    }

    /// Returns whether `table` was replaced before the time to wait for a contributor ran out.
    async fn wait_for_change(&self, table: &Arc<Table>, down: Down) -> bool {
        let timeout = down.returning_since.map_or(Duration::ZERO, |since| {
            self.config.restart_wait.saturating_sub(since.elapsed())
        });
        let mut tables = self.current.subscribe();
        tokio::select! {
            biased;
            _ = tables.wait_for(|latest| !Arc::ptr_eq(&latest.table, table)) => true,
            () = self.stopping.requested() => false,
            () = sleep(timeout) => false,
        }
    }

    fn mount_layers(&self, contributor: &HookEnv) -> Result<Arc<Mount>> {
        let [layers] =
            contributor.take_contributions::<Layers>().try_into().map_err(|all: Vec<Layers>| {
                let (name, count) = (contributor.name(), all.len());
                anyhow!(
                    "`{name}` contributed {count} `Layers`, and `Web` takes exactly one\n\
                     help: add every layer to one `Layers::new()`"
                )
            })?;
        let services = Services::Layers(layers.into_route());
        Ok(Mount::new(contributor, &self.config, services, |_, _| contributor.task_bindings()))
    }

    fn publish(&self, table: Table) {
        let table = Arc::new(table);
        let (shared, routing) = (table.clone(), self.this.clone());
        let router = table.merged.fill(move |label| {
            let (table, routing) = (shared.clone(), routing.clone());
            let entrance = Arc::new(Entrance { label, table, routing, is_final: OnceLock::new() });
            service_fn(move |request| entrance.measure_and_respond(request))
        });
        self.current.send_replace(Current { table, router });
    }
}

impl LiveCollector for Routing {
    fn collect_from(&self, contributors: &[HookEnv]) -> Result<()> {
        let _editing = self.editing.lock().unwrap_or_else(PoisonError::into_inner);
        // While this call waited for the lock, one may have restarted, and must not replace its successor.
        let contributors: Vec<_> = contributors.iter().filter(|it| !it.is_withdrawn()).collect();
        let table = self.table();
        let mut routers = table.routers.clone();
        routers.retain(|old| contributors.iter().all(|new| new.index != old.id.contributor));
        // Until their contributor has started, the layers are down and not absent.
        let mut layers = table.layers.clone().or_else(|| self.layers_from.map(|_| Mount::down()));
        for contributor in contributors {
            let given = contributor.take_contributions::<Router>().into_iter().enumerate();
            routers.extend(given.map(|(at, router)| {
                Contributed::new(contributor, at, router, self.layers_from, &self.config)
            }));
            if self.layers_from == Some(contributor.index) {
                layers = Some(self.mount_layers(contributor)?);
            }
        }
        let table = Table::new(routers, layers)?;
        self.probes.iter().try_for_each(|probes| probes.check(&table))?;
        self.publish(table);
        Ok(())
    }
}

/// Stands in a handler's place in the merged router.
struct Entrance {
    label: Option<Label>,
    table: Arc<Table>,
    routing: Weak<Routing>,
    /// Whether what axum sends here belongs here. That is the same for every request but a preflight.
    is_final: OnceLock<bool>,
}

impl Entrance {
    #[inline(always)]
    fn measure_and_respond(&self, request: Request<Body>) -> Responding {
        #[cfg(feature = "prometheus")]
        if let Some(measurement) = super::metrics::Measurement::begin(&request) {
            let responding = self.respond(request);
            return Responding::Boxed(Box::pin(async move {
                // A local is dropped while a panic unwinds, which is how it learns of one.
                let measurement = measurement;
                let Ok(response) = responding.await;
                measurement.end(response.status());
                response
            }));
        }
        self.respond(request)
    }

    #[inline(always)]
    fn respond(&self, request: Request<Body>) -> Responding {
        let is_final = || *self.is_final.get_or_init(|| self.table.has_method_of(&request));
        if let Some(label) = self.label
            && request.method() != Method::OPTIONS
            && is_final()
            && let Ok(layers) = self.table.admit_to_layers()
            && let Ok(router) = self.table.admit(label)
        {
            return Responding::Direct(Handling::new(request, layers, Ok(router), label.is_route));
        }
        let routing = self.routing.upgrade();
        Responding::Boxed(Box::pin(async move {
            match routing {
                Some(routing) => routing.look_up_and_respond(request).await,
                None => Refusal::Unavailable.response(Caller::of(&request)),
            }
        }))
    }
}

#[expect(clippy::large_enum_variant, reason = "axum boxes it, and the large one is the common one")]
enum Responding {
    Direct(Handling),
    Boxed(Pin<Box<dyn Future<Output = Response> + Send>>),
}

impl Future for Responding {
    type Output = Result<Response, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            Self::Direct(handling) => Pin::new(handling).poll(cx).map(Ok),
            Self::Boxed(response) => response.as_mut().poll(cx).map(Ok),
        }
    }
}

/// [`Routing`] as a tower service.
#[derive(Clone)]
pub(super) struct Routed(pub(super) Arc<Routing>);

impl Service<Request<Body>> for Routed {
    type Response = Response;
    type Error = Infallible;
    type Future = RouteFuture<Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if let Some(probes) = self.0.probes.as_ref().and_then(|probes| probes.router_for(&request))
        {
            return probes.clone().call(request);
        }
        // No code of a user's runs before the first poll.
        self.0.current.borrow().router.clone().call(request)
    }
}
