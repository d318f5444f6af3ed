//! A router's routes without its handlers.
//!
//! axum cannot list routes, but a layer can take every handler out and leave a label in its place.
//! What is left still matches requests and can be merged, and it keeps none of the contributor's
//! state alive. A request is matched once, here, and then goes straight to its handler.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::mem::take;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use axum::Router;
use axum::body::Body;
use axum::routing::Route;
use http::header::{ALLOW, CONTENT_LENGTH};
use http::{Extensions, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::Body as _;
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
    pub(super) finish: Finish,
}

/// What axum does to a response once it has left the outermost layer.
pub(super) struct Finish {
    /// The methods of the request's path, if its own is not among them.
    pub(super) allow: Option<HeaderValue>,
    /// axum leaves the responses of `route_service` and `nest_service` as they are.
    sets_length: bool,
    is_head: bool,
}

impl Default for Outline {
    fn default() -> Self {
        // Paths were checked, or not, when their own router was built.
        Self(Router::new().without_v07_checks().layer(layer_fn(|_: Route| Labelled(None))))
    }
}

impl Outline {
    /// Takes the handlers out of `router`, each with the layers that are on it.
    pub(super) fn split(router: Router, id: RouterId) -> (Self, Box<[Route]>) {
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
            outline = outline.route_layer(layer_fn(|mut labelled: Route| {
                let label = answer_now(labelled.call(Request::new(Body::empty())));
                Labelled(label.extensions().get().map(|&label| Label { is_route: true, ..label }))
            }));
        }
        let handlers = take(&mut *handlers.lock().unwrap_or_else(PoisonError::into_inner));
        (Self(outline), handlers.into())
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
        let finish = Finish {
            allow: answer.headers.remove(ALLOW),
            sets_length: answer.headers.contains_key(CONTENT_LENGTH),
            is_head: method == Method::HEAD,
        };
        Match { label: answer.extensions.remove(), extensions: answer.extensions, finish }
    }
}

impl Finish {
    pub(super) fn apply(self, mut response: Response<Body>) -> Response<Body> {
        if let Some(allow) = self.allow {
            response.headers_mut().entry(ALLOW).or_insert(allow);
        }
        // hyper gives the length of any body that it sends.
        if self.sets_length && (self.is_head || response.body().is_end_stream()) {
            if let Some(length) = response.body().size_hint().exact() {
                response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
            }
            *response.body_mut() = Body::empty();
        }
        response
    }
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
