//! The service between two of the `Layers`.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::Request;
use tower_service::Service;

pub(super) type ResponseFuture = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

/// The service that a layer of [`Layers`](super::Layers) wraps: the layers added before it, and then
/// the request's handler. It is always ready.
// axum's `Route` clones every layer inside it, and does so once for each layer around it.
#[derive(Clone)]
pub struct Route(Arc<dyn Fn(Request<Body>) -> ResponseFuture + Send + Sync>);

impl Route {
    /// `call` must leave users' code to its future, which a layer may poll inside a context.
    pub(super) fn new<F>(call: impl Fn(Request<Body>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Response, Infallible>> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(call(request))))
    }
}

impl<B> Service<Request<B>> for Route
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.0(request.map(Body::new))
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route").finish_non_exhaustive()
    }
}
