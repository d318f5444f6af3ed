//! `Layers`: one stack of middleware around the routes of every router.
//!
//! axum would build a layer anew for each route. Here each is built once, and a request that has
//! been matched carries its endpoint through the stack as an extension.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, Route, any_service};
use tower::util::Either;
use tower::{ServiceExt, service_fn};
use tower_layer::{Layer, layer_fn};
use tower_service::Service;

use super::endpoint::{Caller, Endpoint, Refusal};
use crate::context::Bindings;

/// Middleware for all the routes that [`Web`](super::Web) serves. One subsystem contributes it.
///
/// ```no_run
/// use axum::extract::Request;
/// use axum::http::StatusCode;
/// use axum::middleware::map_request;
/// use kernel::http::Layers;
/// use kernel::prelude::*;
///
/// struct Gate;
///
/// #[subsystem]
/// impl Gate {
///     fn new() -> Self {
///         Self
///     }
///
///     #[contribute]
///     fn layers(&self) -> Layers {
///         Layers::new().route_layer(map_request(require_user))
///     }
/// }
///
/// async fn require_user(request: Request) -> Result<Request, StatusCode> {
///     request.headers().contains_key("x-user").then_some(request).ok_or(StatusCode::UNAUTHORIZED)
/// }
/// ```
///
/// [`layer`](Self::layer) and [`route_layer`](Self::route_layer) mean what they do on an axum router
/// that has every route. They run after routing, so they see `MatchedPath` and `Path` and cannot
/// redirect a request by changing its URI. The last one added is the outermost.
///
/// Each layer is built once, so all routes share its state, such as a limit on concurrency, and a
/// router's restart does not reset it. A layer sees the contexts of the subsystem that contributed
/// it, and a context that it binds reaches the handler. A layer that builds a new request must
/// carry the old one's extensions over, or the answer is 500.
///
/// # No request gets past them
/// While their contributor is down, every request waits for `http.restart_wait` and then gets 503.
/// That contributor's stop waits for the requests in flight and ends their streams, as a router's
/// does. So a handler that asks for that stop or restart must not await it. WebSocket sessions have
/// left the layers, and go on.
///
/// It is an error of a plan that has `Web` if two subsystems contribute `Layers`, or if the
/// contributor is `optional`, has `when` or is replaced. One that is `on_demand` counts only when it
/// is asked for.
#[derive(Clone)]
#[must_use = "layers do nothing until a subsystem contributes them"]
pub struct Layers(Route);

/// Where routing has sent a request.
#[derive(Clone)]
pub(super) struct Destination {
    pub(super) endpoint: Endpoint,
    pub(super) caller: Caller,
    /// Whether a route matched its path.
    pub(super) is_route: bool,
}

impl Layers {
    /// No layers.
    pub fn new() -> Self {
        Self(route(service_fn(|mut request: Request| {
            let Some(Destination { endpoint, caller, .. }) = request.extensions_mut().remove()
            else {
                tracing::error!("one of the `Layers` dropped the extensions of a request");
                return Endpoint::Refusal(Refusal::Lost).call(request, Caller::Other);
            };
            endpoint.inside(&Bindings::capture()).call(request, caller)
        })))
    }

    /// Adds a layer around every request, also those that end in a fallback or a 404. This is the
    /// one for CORS and tracing.
    pub fn layer<L>(self, layer: L) -> Self
    where
        L: Layer<Route>,
        L::Service: Service<Request, Error = Infallible> + Clone + Send + Sync + 'static,
        <L::Service as Service<Request>>::Response: IntoResponse + 'static,
        <L::Service as Service<Request>>::Future: Send + 'static,
    {
        Self(route(CloneOnUse { shared: Arc::new(layer.layer(self.0)), own: None }))
    }

    /// Adds a layer around the requests whose path has a route. With authentication here, an unknown
    /// path is still a 404.
    pub fn route_layer<L>(self, layer: L) -> Self
    where
        L: Layer<Route>,
        L::Service: Service<Request, Error = Infallible> + Clone + Send + Sync + 'static,
        <L::Service as Service<Request>>::Response: IntoResponse + 'static,
        <L::Service as Service<Request>>::Future: Send + 'static,
    {
        let service = layer.layer(self.0.clone()).map_response(IntoResponse::into_response);
        let both = Arc::new((self.0, service));
        Self(route(service_fn(move |request: Request| {
            let (bare, layered) = &*both;
            let skips = request.extensions().get().is_some_and(|to: &Destination| !to.is_route);
            let next =
                if skips { Either::Left(bare.clone()) } else { Either::Right(layered.clone()) };
            next.oneshot(request)
        })))
    }

    pub(super) fn into_route(self) -> Route {
        self.0
    }
}

impl Default for Layers {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layers").finish_non_exhaustive()
    }
}

/// Makes the service that axum gives to a layer.
fn route<S>(service: S) -> Route
where
    S: Service<Request, Error = Infallible> + Clone + Send + Sync + 'static,
    S::Response: IntoResponse + 'static,
    S::Future: Send + 'static,
{
    // `Route` has no public constructor.
    let made = Arc::new(OnceLock::new());
    let slot = made.clone();
    let keep = layer_fn(move |route: Route| slot.get_or_init(|| route).clone());
    let _: MethodRouter = any_service(service).layer(keep);
    made.get().expect("axum applies a layer to a service at once").clone()
}

/// Clones its service only to call it, though axum clones a `Route` several times for each request.
struct CloneOnUse<S> {
    shared: Arc<S>,
    own: Option<S>,
}

impl<S> Clone for CloneOnUse<S> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), own: None }
    }
}

impl<S: Clone> CloneOnUse<S> {
    fn own(&mut self) -> &mut S {
        self.own.get_or_insert_with(|| S::clone(&self.shared))
    }
}

impl<S: Service<Request> + Clone> Service<Request> for CloneOnUse<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.own().poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> S::Future {
        self.own().call(request)
    }
}
