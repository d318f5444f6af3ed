//! The end of a request's way: a contributor's handler, or an answer of `Web`'s own.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::Route;
use http::header::RETRY_AFTER;
use http::{Request, StatusCode};
use tower_service::Service;

use super::grpc;
use crate::context::Bindings;
use crate::http::ContextFuture;

/// The handlers of one router, and the contexts that they see.
pub(super) struct Handlers {
    pub(super) routes: Box<[Route]>,
    pub(super) bindings: Bindings,
}

#[derive(Clone)]
pub(super) enum Endpoint {
    Handler(Arc<Handlers>, usize),
    Refusal(Refusal),
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    NotFound,
    MethodNotAllowed,
    Unavailable,
}

impl Endpoint {
    /// The handler also sees the values that layers have `bound`.
    pub(super) async fn call(self, request: Request<Body>, bound: Option<Bindings>) -> Response {
        let is_grpc = grpc::is_grpc(request.headers());
        let response = match self {
            Self::Refusal(refusal) => return refusal.response(is_grpc),
            Self::Handler(handlers, index) => {
                let bindings = handlers.bindings.inside(&bound.unwrap_or_default());
                ContextFuture::new(bindings, move || handlers.routes[index].clone().call(request))
            }
        };
        let Ok(response) = response.await;
        // tonic's fallback says so with the status 200.
        if !is_grpc && grpc::says_unimplemented(response.headers()) {
            return Refusal::NotFound.response(false);
        }
        response.map(Body::new)
    }
}

impl Refusal {
    pub(super) fn response(self, is_grpc: bool) -> Response {
        match self {
            Self::NotFound if is_grpc => grpc::unimplemented(),
            Self::NotFound => StatusCode::NOT_FOUND.into_response(),
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            Self::Unavailable if is_grpc => grpc::unavailable(),
            Self::Unavailable => {
                let status = StatusCode::SERVICE_UNAVAILABLE;
                (status, [(RETRY_AFTER, "1")], "unavailable\n").into_response()
            }
        }
    }
}
