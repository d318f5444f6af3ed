//! Requests in flight, in a form that can be ended from outside.
//!
//! hyper polls a response body only while the client reads. So the body sits behind a lock, where
//! it can be dropped, with the state that it holds, whatever the client does.

use std::mem;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Request, Response};
use http_body::{Body as HttpBody, Frame, SizeHint};
use slab::Slab;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::grpc;
use crate::http::activity::Claim;
use crate::http::tasks::contain;

type Next = Option<Result<Frame<Bytes>, axum::Error>>;

/// The requests that one router is working on.
#[derive(Clone, Default)]
pub(super) struct Exchanges(Arc<Mutex<Slab<Arc<Exchange>>>>);

/// One of them. Dropping this ends it.
pub(super) struct InFlight {
    exchange: Arc<Exchange>,
    all: Exchanges,
    key: usize,
}

struct Exchange {
    state: Mutex<State>,
    /// The handler has begun to read a request body of unknown length, and not reached its end.
    is_uploading: AtomicBool,
    cancelled: Notify,
}

struct State {
    stage: Stage,
    claim: Option<Arc<Claim>>,
    /// When a sweep first found it streaming.
    streaming_since: Option<Instant>,
}

enum Stage {
    Handling,
    /// The handler has been told to go.
    Cancelled,
    Sending {
        body: Body,
        is_stream: bool,
        ending: Ending,
        waker: Option<Waker>,
    },
    /// The body is gone. This is what hyper has yet to hear.
    Ended(Next),
}

/// How a response that is cut short ends.
#[derive(Clone, Copy)]
enum Ending {
    /// With the gRPC status `UNAVAILABLE`.
    Trailers,
    /// As if complete, since a client of server-sent events then reconnects.
    Quiet,
    /// With a reset, so that no client takes a part for the whole.
    Reset,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn has_unknown_length(headers: &HeaderMap, body: &Body) -> bool {
    body.size_hint().exact().is_none() && !headers.contains_key(CONTENT_LENGTH)
}

impl Exchanges {
    pub(super) fn begin(&self, claim: Option<Arc<Claim>>) -> InFlight {
        let exchange = Arc::new(Exchange {
            state: Mutex::new(State { stage: Stage::Handling, claim, streaming_since: None }),
            is_uploading: AtomicBool::new(false),
            cancelled: Notify::new(),
        });
        let key = lock(&self.0).insert(exchange.clone());
        InFlight { exchange, all: self.clone(), key }
    }

    /// Ends each stream that calls to this have seen for `timeout`. Returns whether nothing that
    /// came from the router is left.
    pub(super) fn end_streams(&self, timeout: Duration) -> bool {
        let now = Instant::now();
        let mut all_ended = true;
        for exchange in self.snapshot() {
            if exchange.streaming_for(now).is_some_and(|streaming| streaming >= timeout) {
                exchange.cut();
            }
            all_ended &= matches!(lock(&exchange.state).stage, Stage::Ended(_));
        }
        all_ended
    }

    pub(super) fn end_all(&self) {
        self.snapshot().iter().for_each(|exchange| exchange.cut());
    }

    /// A copy, because cutting runs users' code.
    fn snapshot(&self) -> Vec<Arc<Exchange>> {
        lock(&self.0).iter().map(|(_, exchange)| exchange.clone()).collect()
    }
}

impl Exchange {
    fn streaming_for(&self, now: Instant) -> Option<Duration> {
        let mut state = lock(&self.state);
        let streams = self.is_uploading.load(Ordering::Relaxed)
            || matches!(state.stage, Stage::Sending { is_stream: true, .. });
        state.streaming_since = streams.then(|| state.streaming_since.unwrap_or(now));
        state.streaming_since.map(|since| now - since)
    }

    fn cut(&self) {
        let mut state = lock(&self.state);
        match mem::replace(&mut state.stage, Stage::Cancelled) {
            Stage::Handling | Stage::Cancelled => self.cancelled.notify_one(),
            // The body is dropped under the lock, so that nobody finds it ended while it lives.
            Stage::Sending { body, ending, waker, .. } => {
                let own_end = contain(|| own_end(body)).flatten();
                if let (None, Some(claim)) = (&own_end, &state.claim) {
                    claim.give_up();
                }
                state.stage = Stage::Ended(own_end.unwrap_or_else(|| ending.frame()));
                drop(state);
                waker.inspect(Waker::wake_by_ref);
            }
            ended @ Stage::Ended(_) => state.stage = ended,
        }
    }
}

/// The end of a body that has given all its data, and only waits for a slow reader.
fn own_end(mut body: Body) -> Option<Next> {
    match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Ok(frame))) if frame.is_data() => None,
        Poll::Ready(end) => Some(end),
        Poll::Pending => None,
    }
}

impl Ending {
    fn of(headers: &HeaderMap) -> Self {
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        if grpc::ends_with_trailers(headers) {
            Self::Trailers
        } else if content_type.starts_with(b"text/event-stream") {
            Self::Quiet
        } else {
            Self::Reset
        }
    }

    fn frame(self) -> Next {
        match self {
            Self::Trailers => Some(Ok(Frame::trailers(grpc::unavailable_status()))),
            Self::Quiet => None,
            Self::Reset => Some(Err(axum::Error::new("the response was cut short by a stop"))),
        }
    }
}

impl InFlight {
    /// Has a request body of unknown length count as a stream while it is being read.
    pub(super) fn watch(&self, request: Request<Body>) -> Request<Body> {
        if !has_unknown_length(request.headers(), request.body()) {
            return request;
        }
        request.map(|body| Body::new(Upload { body, exchange: self.exchange.clone() }))
    }

    /// Completes when the handler should be dropped.
    pub(super) async fn cancelled(&self) {
        self.exchange.cancelled.notified().await;
    }

    /// Keeps the request in flight until its body has been sent. `None` if it was cancelled.
    pub(super) fn send(self, response: Response<Body>) -> Option<Response<Body>> {
        let (head, body) = response.into_parts();
        if body.is_end_stream() {
            drop(body);
            return Some(Response::from_parts(head, Body::empty()));
        }
        let is_stream = has_unknown_length(&head.headers, &body);
        {
            let mut state = lock(&self.exchange.state);
            if matches!(state.stage, Stage::Cancelled) {
                return None;
            }
            let ending = Ending::of(&head.headers);
            state.stage = Stage::Sending { body, is_stream, ending, waker: None };
        }
        Some(Response::from_parts(head, Body::new(self)))
    }
}

impl HttpBody for InFlight {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        match &mut lock(&self.exchange.state).stage {
            Stage::Sending { body, waker, .. } => {
                let next = Pin::new(body).poll_frame(cx);
                if next.is_pending() {
                    *waker = Some(cx.waker().clone());
                }
                next
            }
            Stage::Ended(last) => Poll::Ready(last.take()),
            Stage::Handling | Stage::Cancelled => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        let state = lock(&self.exchange.state);
        matches!(&state.stage, Stage::Sending { body, .. } if body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match &lock(&self.exchange.state).stage {
            Stage::Sending { body, .. } => body.size_hint(),
            _ => SizeHint::default(),
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        {
            // An upload may keep the exchange alive.
            let mut state = lock(&self.exchange.state);
            state.claim = None;
            let stage = mem::replace(&mut state.stage, Stage::Ended(None));
            contain(|| drop(stage));
        }
        lock(&self.all.0).remove(self.key);
    }
}

/// A request body of unknown length.
struct Upload {
    body: Body,
    exchange: Arc<Exchange>,
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        let next = Pin::new(&mut self.body).poll_frame(cx);
        let goes_on = match &next {
            Poll::Ready(Some(Ok(frame))) => frame.is_data() && !self.body.is_end_stream(),
            Poll::Ready(_) => false,
            Poll::Pending => true,
        };
        self.exchange.is_uploading.store(goes_on, Ordering::Relaxed);
        next
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.exchange.is_uploading.store(false, Ordering::Relaxed);
    }
}
