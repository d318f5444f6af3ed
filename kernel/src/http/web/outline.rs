//! A router's routes without its handlers.
//!
//! axum cannot list routes, but a layer can take every handler out and leave a label in its place.
//! What is left still matches requests and can be merged, and it keeps none of the contributor's
//! state alive.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::mem::take;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use axum::Router;
use axum::body::Body;
use axum::routing::Route;
use http::header::ALLOW;
use http::{Extensions, HeaderValue, Method, Request, Response, StatusCode, Uri};
use tower_layer::layer_fn;
use tower_service::Service;

#[derive(Clone)]
pub(super) struct Outline(Router);

/// Routers sort by this, which is plan order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RouterId {
    /// The contributor's index in the plan.
    pub(super) contributor: usize,
    /// Which of that contributor's routers it is.
    pub(super) position: usize,
}

/// Takes a handler's place.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Label {
    pub(super) router: RouterId,
    /// The handler's index among those that [`Outline::split`] gave.
    pub(super) handler: usize,
    /// Whether it is a route, as opposed to a fallback.
    pub(super) is_route: bool,
}

/// Where a request belongs.
pub(super) struct Match {
    /// `None` if no route and no fallback takes it.
    pub(super) label: Option<Label>,
    /// What axum adds to a request that it has matched, for `Path` and `MatchedPath` to read.
    pub(super) extensions: Extensions,
    /// The methods of the request's path, if its own is not among them.
    pub(super) allow: Option<HeaderValue>,
}

impl Default for Outline {
    fn default() -> Self {
        // Paths were checked, or not, when their own router was built.
        Self(Router::new().without_v07_checks().layer(layer_fn(|_: Route| Labelled(None))))
    }
}

impl Outline {
    /// Takes the handlers out of `router`, each with the layers that are on it.
    pub(super) fn split(router: Router, id: RouterId) -> (Self, Arc<[Route]>) {
        let handlers = Arc::new(Mutex::new(Vec::new()));
        let taken = handlers.clone();
        let take_out = layer_fn(move |handler: Route| {
            let mut taken = taken.lock().unwrap_or_else(PoisonError::into_inner);
            taken.push(handler);
            Labelled(Some(Label { router: id, handler: taken.len() - 1, is_route: false }))
        });
        // Until `with_state` is called, axum puts off applying a layer.
        let mut outline = router.with_state(()).without_v07_checks().layer(take_out);
        if outline.has_routes() {
            outline = outline.route_layer(layer_fn(|labelled| {
                Labelled(label_of(labelled).map(|label| Label { is_route: true, ..label }))
            }));
        }
        let handlers = take(&mut *handlers.lock().unwrap_or_else(PoisonError::into_inner));
        (Self(outline), handlers.into())
    }

    /// A router with a service in the place of each label.
    pub(super) fn fill<S>(
        &self,
        service: impl Fn(Option<Label>) -> S + Clone + Send + Sync + 'static,
    ) -> Router
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        self.0.clone().layer(layer_fn(move |labelled| service(label_of(labelled))))
    }

    pub(super) fn without_fallback(self) -> Self {
        Self(self.0.reset_fallback())
    }

    /// # Panics
    /// If the two clash, which axum has no other way to tell.
    pub(super) fn merge(self, other: Self) -> Self {
        // Each router's own 404 has a label too. A merge keeps that of its right side, and any
        // fallback that a user set.
        Self(self.0.merge(other.0).merge(Self::default().0))
    }

    pub(super) fn has_fallback(&self) -> bool {
        // Only a fallback can take this, since every route begins with a slash.
        let unroutable = Uri::from_static("*");
        Self::default().merge(self.clone()).find(&Method::GET, &unroutable).label.is_some()
    }

    pub(super) fn find(&self, method: &Method, uri: &Uri) -> Match {
        let mut head = Request::new(Body::empty());
        *head.method_mut() = method.clone();
        *head.uri_mut() = uri.clone();
        let (mut answer, _) = answer_now(self.0.clone().call(head)).into_parts();
        let (label, allow) = (answer.extensions.remove(), answer.headers.remove(ALLOW));
        Match { label, extensions: answer.extensions, allow }
    }
}

fn label_of(mut labelled: Route) -> Option<Label> {
    answer_now(labelled.call(Request::new(Body::empty()))).extensions_mut().remove()
}

fn answer_now<T>(call: impl Future<Output = Result<T, Infallible>>) -> T {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(answer)) => answer,
        Poll::Pending => unreachable!("a label is always ready"),
    }
}

/// Answers with its label, and with the extensions that the request has gained on its way.
#[derive(Clone, Copy)]
struct Labelled(Option<Label>);

impl Service<Request<Body>> for Labelled {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let mut response = Response::new(Body::empty());
        // axum adds no header to a successful answer to `CONNECT`.
        *response.status_mut() = StatusCode::NOT_FOUND;
        *response.extensions_mut() = take(request.extensions_mut());
        if let Some(label) = self.0 {
            response.extensions_mut().insert(label);
        }
        ready(Ok(response))
    }
}
