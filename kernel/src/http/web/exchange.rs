//! Requests in flight, in a form that can be ended from outside.
//!
//! hyper polls a response body only while the client reads. So the body sits behind a lock, where
//! it can be dropped, with the state that it holds, whatever the client does. It is taken out for
//! each poll, so that one which blocks its thread does not block the drain of the others.

use std::mem;
use std::pin::Pin;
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
    /// Apart from `state`, because a response body may read the request's.
    upload: Arc<Mutex<Reading>>,
    cancelled: Notify,
}

#[derive(Default)]
struct State {
    stage: Stage,
    /// The response is of a kind that need never end.
    is_stream: bool,
    ending: Ending,
    claim: Option<Arc<Claim>>,
    /// When a sweep first found it streaming.
    streaming_since: Option<Instant>,
}

#[derive(Default)]
enum Stage {
    /// The handler runs, or the body is out of the lock.
    #[default]
    Working,
    /// It was cut while working. Whoever does the work ends it.
    Cancelled,
    Sending {
        body: Body,
        waker: Option<Waker>,
    },
    /// The body is gone. This is what hyper has yet to hear.
    Ended(Next),
}

/// How a response that is cut short ends. No client takes either for a whole one.
#[derive(Clone, Copy, Default)]
enum Ending {
    /// With the gRPC status `UNAVAILABLE`.
    Trailers,
    #[default]
    Error,
}

/// How far a request body of unknown length has been read.
#[derive(Default)]
struct Reading {
    /// It is a gRPC stream whose reader has begun, and not reached the end.
    is_streaming: bool,
    is_cut: bool,
    has_failed: bool,
    waker: Option<Waker>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn has_unknown_length(headers: &HeaderMap, body: &Body) -> bool {
    body.size_hint().exact().is_none() && !headers.contains_key(CONTENT_LENGTH)
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    const MEDIA_TYPE: &[u8] = b"text/event-stream";
    let start =
        headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..MEDIA_TYPE.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(MEDIA_TYPE))
}

impl Exchanges {
    pub(super) fn begin(&self, claim: Option<Arc<Claim>>) -> InFlight {
        let exchange = Arc::new(Exchange {
            state: Mutex::new(State { claim, ..State::default() }),
            upload: Arc::default(),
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
        let is_uploading = lock(&self.upload).is_streaming;
        let mut state = lock(&self.state);
        let streams = is_uploading || state.is_stream;
        state.streaming_since = streams.then(|| state.streaming_since.unwrap_or(now));
        state.streaming_since.map(|since| now - since)
    }

    fn cut(&self) {
        let mut state = lock(&self.state);
        match mem::replace(&mut state.stage, Stage::Cancelled) {
            Stage::Working | Stage::Cancelled => self.cancelled.notify_one(),
            // The body is dropped under the lock, so that nobody finds it ended while it lives.
            Stage::Sending { body, waker } => {
                let own_end = contain(|| own_end(body)).flatten();
                state.stage = Stage::Ended(own_end.unwrap_or_else(|| self.break_off(&state)));
                drop(state);
                waker.inspect(Waker::wake_by_ref);
            }
            ended @ Stage::Ended(_) => state.stage = ended,
        }
    }

    /// Gives the last frame of a response whose body has been dropped before its end.
    fn break_off(&self, state: &State) -> Next {
        state.claim.iter().for_each(|claim| claim.give_up());
        self.fail_upload();
        state.ending.frame()
    }

    /// For a reader that outlives the exchange. It comes after the handler and the response body
    /// are gone, so that neither can turn the error into an answer of its own.
    fn fail_upload(&self) {
        let mut upload = lock(&self.upload);
        upload.is_cut = true;
        let waker = upload.waker.take();
        drop(upload);
        waker.inspect(Waker::wake_by_ref);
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
        if grpc::ends_with_trailers(headers) { Self::Trailers } else { Self::Error }
    }

    fn frame(self) -> Next {
        match self {
            Self::Trailers => Some(Ok(Frame::trailers(grpc::unavailable_status()))),
            Self::Error => Some(Err(axum::Error::new("the response was cut short by a stop"))),
        }
    }
}

impl InFlight {
    /// Has a request body of unknown length fail if the exchange is cut. That of a gRPC call also
    /// counts as a stream while it is being read.
    pub(super) fn watch(&self, request: Request<Body>) -> Request<Body> {
        if !has_unknown_length(request.headers(), request.body()) {
            return request;
        }
        let (is_stream, reading) = (grpc::is_grpc(request.headers()), self.exchange.upload.clone());
        request.map(|body| Body::new(Upload { body, is_stream, reading }))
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
        let is_stream = (grpc::is_grpc(&head.headers) || is_event_stream(&head.headers))
            && has_unknown_length(&head.headers, &body);
        {
            let mut state = lock(&self.exchange.state);
            if matches!(state.stage, Stage::Cancelled) {
                return None;
            }
            (state.is_stream, state.ending) = (is_stream, Ending::of(&head.headers));
            state.stage = Stage::Sending { body, waker: None };
        }
        Some(Response::from_parts(head, Body::new(self)))
    }
}

impl HttpBody for InFlight {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        let mut state = lock(&self.exchange.state);
        let mut body = match mem::replace(&mut state.stage, Stage::Ended(None)) {
            Stage::Sending { body, .. } => body,
            Stage::Ended(last) => return Poll::Ready(last),
            // Only a poll that panicked leaves it so.
            Stage::Working | Stage::Cancelled => return Poll::Ready(state.ending.frame()),
        };
        state.stage = Stage::Working;
        drop(state);

        let next = Pin::new(&mut body).poll_frame(cx);

        let mut state = lock(&self.exchange.state);
        if let Stage::Working = state.stage {
            let waker = next.is_pending().then(|| cx.waker().clone());
            state.stage = Stage::Sending { body, waker };
            return next;
        }
        drop(state);
        // Not even its end is believed, since what fed it may have been stopped since the cut.
        contain(|| drop((next, body)));
        let mut state = lock(&self.exchange.state);
        state.stage = Stage::Ended(None);
        Poll::Ready(self.exchange.break_off(&state))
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
        let stage = mem::take(&mut lock(&self.exchange.state).stage);
        if let Stage::Cancelled = stage {
            self.exchange.fail_upload();
        }
        contain(|| drop(stage));
        lock(&self.all.0).remove(self.key);
    }
}

/// A request body of unknown length.
struct Upload {
    body: Body,
    is_stream: bool,
    reading: Arc<Mutex<Reading>>,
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
        let mut reading = lock(&self.reading);
        if reading.is_cut {
            // Once, so that a reader which skips errors comes to an end.
            let error = || Err(axum::Error::new("the request was cut short by a stop"));
            return Poll::Ready((!mem::replace(&mut reading.has_failed, true)).then(error));
        }
        reading.is_streaming = self.is_stream && goes_on;
        reading.waker = next.is_pending().then(|| cx.waker().clone());
        next
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && !lock(&self.reading).is_cut
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        lock(&self.reading).is_streaming = false;
    }
}
