//! The end of a request's way: a contributor's handler, or an answer of `Web`'s own.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::Route;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, StatusCode};
use tower_service::Service;

use super::grpc::says_unimplemented;
use crate::context::Bindings;
use crate::http::ContextFuture;
use crate::http::grpc::{self, Status};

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

/// The kinds of client that need a refusal in a form of their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    Grpc,
    EventSource,
    Other,
}

const EVENT_STREAM: &str = "text/event-stream";

impl Caller {
    pub(super) fn of(request: &Request<Body>) -> Self {
        let headers = request.headers();
        if request.method() != Method::GET {
            if grpc::is_grpc(headers) { Self::Grpc } else { Self::Other }
        } else if headers.get(ACCEPT).is_some_and(|accept| accept == EVENT_STREAM) {
            Self::EventSource
        } else {
            Self::Other
        }
    }
}

impl Endpoint {
    /// The handler also sees the values that layers have `bound`.
    pub(super) async fn call(self, request: Request<Body>, bound: Option<Bindings>) -> Response {
        let caller = Caller::of(&request);
        let response = match self {
            Self::Refusal(refusal) => return refusal.response(caller),
            Self::Handler(handlers, index) => {
                let bindings = handlers.bindings.inside(&bound.unwrap_or_default());
                ContextFuture::new(bindings, move || handlers.routes[index].clone().call(request))
            }
        };
        let Ok(response) = response.await;
        // tonic's fallback says so with the status 200.
        if caller != Caller::Grpc && says_unimplemented(response.headers()) {
            return Refusal::NotFound.response(caller);
        }
        response.map(Body::new)
    }
}

impl Refusal {
    pub(super) fn response(self, caller: Caller) -> Response {
        let is_grpc = caller == Caller::Grpc;
        match self {
            Self::NotFound if is_grpc => Status::Unimplemented.response(Body::empty()),
            Self::NotFound => StatusCode::NOT_FOUND.into_response(),
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            Self::Unavailable if is_grpc => Status::Unavailable.response(Body::empty()),
            // A browser gives up for good on any status but 200, and reconnects when a stream ends.
            Self::Unavailable if caller == Caller::EventSource => {
                let headers = [(CONTENT_TYPE, EVENT_STREAM), (CACHE_CONTROL, "no-store")];
                (headers, "retry: 1000\n\n").into_response()
            }
            Self::Unavailable => {
                let status = StatusCode::SERVICE_UNAVAILABLE;
                (status, [(RETRY_AFTER, "1")], "unavailable\n").into_response()
            }
        }
    }
}
