//! The end of a request's way: a contributor's handler, or an answer of `Web`'s own.

use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::future::RouteFuture;
use bytes::Bytes;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, StatusCode};
use http_body::{Body as HttpBody, Frame, SizeHint};
use tower_service::Service;

use super::grpc::says_unimplemented;
use super::route::{ResponseFuture, Route};
use crate::context::Bindings;
use crate::http::ContextBody;
use crate::http::grpc::{self, Status};

/// What a subsystem has contributed.
#[derive(Clone)]
pub(super) enum Services {
    Router(Arc<[axum::routing::Route]>),
    Layers(Route),
}

#[derive(Clone)]
pub(super) enum Endpoint {
    /// `index` picks one of a router's handlers.
    Handler {
        services: Services,
        index: usize,
        bindings: Bindings,
    },
    Refusal(Refusal),
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    NotFound,
    MethodNotAllowed,
    Unavailable,
    /// A layer has dropped the extension that says where the request goes.
    Lost,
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
    /// Has the handler also see the values that layers have bound.
    pub(super) fn inside(mut self, bound: &Bindings) -> Self {
        if let Self::Handler { bindings, .. } = &mut self {
            *bindings = bindings.inside(bound);
        }
        self
    }

    #[inline(always)]
    pub(super) fn call(self, request: Request<Body>, caller: Caller) -> Call {
        match self {
            // Either kind of route calls its service only when it is polled.
            Self::Handler { services: Services::Router(routes), index, bindings } => Call {
                callee: Callee::Handler(routes[index].clone().call(request)),
                bindings,
                caller,
            },
            Self::Handler { services: Services::Layers(mut route), bindings, .. } => {
                Call { callee: Callee::Layers(route.call(request)), bindings, caller }
            }
            Self::Refusal(refusal) => {
                Call { callee: Callee::Refusal(refusal), bindings: Bindings::new(), caller }
            }
        }
    }
}

/// Polls and drops a handler, and later its body, inside its bindings.
pub(super) struct Call {
    callee: Callee,
    bindings: Bindings,
    caller: Caller,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
enum Callee {
    Handler(RouteFuture<Infallible>),
    Layers(ResponseFuture),
    Refusal(Refusal),
}

pub(super) enum Answer {
    /// Its body holds bytes and nothing else of the handler's.
    Whole(Response),
    Streaming(Response),
}

impl Call {
    #[inline]
    pub(super) fn poll_answer(&mut self, cx: &mut Context<'_>) -> Poll<Answer> {
        let Self { callee, bindings, caller } = self;
        bindings.enter_sync(|| {
            let Ok(mut response) = match callee {
                Callee::Handler(future) => ready!(Pin::new(future).poll(cx)),
                Callee::Layers(future) => ready!(future.as_mut().poll(cx)),
                Callee::Refusal(refusal) => Ok(refusal.response(*caller)),
            };
            let body = mem::take(response.body_mut());
            if body.is_end_stream() {
                // tonic's fallback says so with the status 200.
                if *caller != Caller::Grpc && says_unimplemented(response.headers()) {
                    response = Refusal::NotFound.response(*caller);
                }
                return Poll::Ready(Answer::Whole(response));
            }
            Poll::Ready(match read_at_once(body, cx) {
                Ok(bytes) => {
                    *response.body_mut() = bytes.into();
                    Answer::Whole(response)
                }
                Err(body) => {
                    *response.body_mut() = Body::new(ContextBody::new(body, bindings.clone()));
                    Answer::Streaming(response)
                }
            })
        })
    }
}

impl Future for Call {
    type Output = Result<Response, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_answer(cx).map(|(Answer::Whole(it) | Answer::Streaming(it))| Ok(it))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.bindings.enter_sync(|| self.callee = Callee::Refusal(Refusal::Unavailable));
    }
}

/// The bytes of a body whose first frame is all of it. Any other comes back with nothing lost.
fn read_at_once(mut body: Body, cx: &mut Context<'_>) -> Result<Bytes, Body> {
    let Some(length) = body.size_hint().exact() else { return Err(body) };
    let Poll::Ready(first) = Pin::new(&mut body).poll_frame(cx) else { return Err(body) };
    let is_all =
        |frame: &Frame<Bytes>| frame.data_ref().is_some_and(|it| it.len() as u64 == length);
    match first {
        Some(Ok(frame)) if is_all(&frame) && body.is_end_stream() => {
            Ok(frame.into_data().unwrap_or_default())
        }
        first => Err(Body::new(Resumed { first: Some(first), length, rest: body })),
    }
}

/// A body of known length whose first frame has been read already.
struct Resumed {
    first: Option<Option<Result<Frame<Bytes>, axum::Error>>>,
    length: u64,
    rest: Body,
}

impl HttpBody for Resumed {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.first.take().map_or_else(|| Pin::new(&mut self.rest).poll_frame(cx), Poll::Ready)
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.first.is_some() { SizeHint::with_exact(self.length) } else { self.rest.size_hint() }
    }
}

impl Refusal {
    pub(super) fn response(self, caller: Caller) -> Response {
        let is_grpc = caller == Caller::Grpc;
        match self {
            Self::NotFound if is_grpc => Status::Unimplemented.response(Body::empty()),
            Self::NotFound => StatusCode::NOT_FOUND.into_response(),
            Self::Lost => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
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
