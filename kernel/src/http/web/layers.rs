//! `Layers`: one stack of middleware around the routes of every router.
//!
//! axum would build a layer anew for each route. Here each is built once, and a request that has
//! been matched carries its endpoint through the stack as an extension.

use std::convert::Infallible;
use std::fmt;

use axum::extract::Request;
use axum::response::IntoResponse;
use kernel_scope::internal::problem;
use tower::util::Either;
use tower::{ServiceExt, service_fn};
use tower_layer::Layer;
use tower_service::Service;

use super::endpoint::{Caller, Endpoint, Refusal};
use super::route::Route;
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
/// does. A handler that asks for that stop or a restart is answered just before the wait begins.
/// WebSocket sessions have left the layers, and go on.
///
/// It is an error of a plan that has `Web` if two subsystems contribute `Layers`, or if the
/// contributor is `optional`, has `when` or is replaced. So is an `Option<Layers>`: to add nothing,
/// contribute `Layers::new()`. One that is `on_demand` counts only when it is asked for.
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
        let call_endpoint = service_fn(|mut request: Request| {
            let Some(Destination { endpoint, caller, .. }) = request.extensions_mut().remove()
            else {
                problem!(ERROR, "one of the `Layers` dropped the extensions of a request");
                return Endpoint::Refusal(Refusal::Lost).call(request, Caller::Other);
            };
            endpoint.inside(&Bindings::capture()).call(request, caller)
        });
        Self(Route::new(move |request| call_endpoint.oneshot(request)))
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
        let service = layer.layer(self.0).map_response(IntoResponse::into_response);
        Self(Route::new(move |request| service.clone().oneshot(request)))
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
        Self(Route::new(move |request| {
            let skips = request.extensions().get().is_some_and(|to: &Destination| !to.is_route);
            let next =
                if skips { Either::Left(self.0.clone()) } else { Either::Right(service.clone()) };
            next.oneshot(request)
        }))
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
