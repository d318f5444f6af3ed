//! `Layers`: one stack of middleware around the routes of every router.
//!
//! axum would build a layer anew for each route. Here each is built once, and a request that has
//! been matched carries its endpoint through the stack as an extension.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, OnceLock};

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, Route, any_service};
use http::StatusCode;
use tower::util::Either;
use tower::{ServiceExt, service_fn};
use tower_layer::{Layer, layer_fn};
use tower_service::Service;

use super::endpoint::Endpoint;
use crate::context::Bindings;
use crate::http::ContextFuture;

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
    /// Whether a route matched its path.
    pub(super) is_route: bool,
}

impl Layers {
    /// No layers.
    pub fn new() -> Self {
        Self(route(async |mut request: Request| {
            let Some(Destination { endpoint, .. }) = request.extensions_mut().remove() else {
                tracing::error!("one of the `Layers` dropped the extensions of a request");
                return Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response());
            };
            Ok(endpoint.call(request, Some(Bindings::capture())).await)
        }))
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
        let service = layer.layer(self.0);
        Self(route(move |request| service.clone().oneshot(request)))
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
        Self(route(move |request| {
            let skips = request.extensions().get().is_some_and(|to: &Destination| !to.is_route);
            let next =
                if skips { Either::Left(self.0.clone()) } else { Either::Right(service.clone()) };
            next.oneshot(request)
        }))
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

/// Makes the service that axum gives to a layer. Cloning it does not clone the layers inside.
fn route<F, R>(call: impl Fn(Request) -> F + Send + Sync + 'static) -> Route
where
    F: Future<Output = Result<R, Infallible>> + Send + 'static,
    R: IntoResponse + 'static,
{
    let call = Arc::new(call);
    // `Route` has no public constructor.
    let made = Arc::new(OnceLock::new());
    let slot = made.clone();
    let keep = layer_fn(move |route: Route| slot.get_or_init(|| route).clone());
    let _: MethodRouter = any_service(service_fn(move |request| call(request))).layer(keep);
    made.get().expect("axum applies a layer to a service at once").clone()
}

/// Contributed layers, and the contexts that they see.
pub(super) struct Stack {
    pub(super) layers: Layers,
    pub(super) bindings: Bindings,
}

impl Stack {
    pub(super) async fn call(self: Arc<Self>, mut request: Request, to: Destination) -> Response {
        request.extensions_mut().insert(to);
        let bindings = self.bindings.clone();
        let response = ContextFuture::new(bindings, || self.layers.0.clone().call(request));
        drop(self);
        let Ok(response) = response.await;
        response.map(axum::body::Body::new)
    }
}
