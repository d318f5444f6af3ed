//! A router's routes without its handlers.
//!
//! axum cannot list routes, but a layer can replace every handler. What is left still matches
//! requests and can be merged, and it keeps none of the contributor's state alive.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use axum::Router;
use axum::body::Body;
use axum::routing::Route;
use http::header::ALLOW;
use http::{HeaderValue, Request, Response, Uri};
use tower_service::Service;

#[derive(Clone)]
pub(super) struct Outline(Router);

impl Default for Outline {
    fn default() -> Self {
        // Paths were checked, or not, when their own router was built.
        Self(Router::new().without_v07_checks())
    }
}

/// Where a request belongs.
pub(super) struct Match {
    /// `None` if no route and no fallback takes it.
    pub(super) label: Option<usize>,
    /// The methods of its path, if its own is not among them.
    pub(super) allow: Option<HeaderValue>,
}

impl Outline {
    /// `router` must have had `with_state` called on it. Until then axum puts off applying a layer,
    /// and keeps the handler.
    pub(super) fn of(router: &Router) -> Self {
        Self(router.clone().without_v07_checks()).labelled(0)
    }

    /// The same routes, all of which [`find`](Self::find) reports under `label`.
    pub(super) fn labelled(&self, label: usize) -> Self {
        Self(self.0.clone().layer(tower_layer::layer_fn(move |_: Route| Label(label))))
    }

    pub(super) fn without_fallback(self) -> Self {
        Self(self.0.reset_fallback())
    }

    /// # Panics
    /// If the two clash, which axum has no other way to tell.
    pub(super) fn merge(self, other: Self) -> Self {
        // axum's own 404 was labelled too. A merge keeps that of its right side, and any fallback
        // that a user set.
        Self(self.0.merge(other.0).merge(Self::default().0))
    }

    pub(super) fn has_fallback(&self) -> bool {
        Self::default().merge(self.clone()).find(&unroutable()).label.is_some()
    }

    pub(super) fn find(&self, request: &Request<Body>) -> Match {
        let mut head = Request::new(Body::empty());
        *head.method_mut() = request.method().clone();
        *head.uri_mut() = request.uri().clone();
        let mut answer = answer_now(self.0.clone().call(head)).expect("a label is always ready");
        Match {
            label: answer.extensions().get::<Label>().map(|label| label.0),
            allow: answer.headers_mut().remove(ALLOW),
        }
    }
}

/// A request that only a fallback can take, since every route begins with a slash.
pub(super) fn unroutable() -> Request<Body> {
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = Uri::from_static("*");
    request
}

/// `None` if the answer is not ready at once.
pub(super) fn answer_now<T>(call: impl Future<Output = Result<T, Infallible>>) -> Option<T> {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(answer)) => Some(answer),
        Poll::Pending => None,
    }
}

/// Takes a handler's place, and answers with itself.
#[derive(Clone, Copy)]
struct Label(usize);

impl Service<Request<Body>> for Label {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        let mut response = Response::new(Body::empty());
        response.extensions_mut().insert(*self);
        ready(Ok(response))
    }
}
