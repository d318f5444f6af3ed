//! Requests in flight, in a form that can be ended from outside.
//!
//! hyper polls a response body only while the client reads. So the body sits behind a lock, where
//! it can be dropped, with the state that it holds, whatever the client does. It is taken out for
//! each poll, so that one which blocks its thread does not block the drain of the others.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Response};
use http_body::{Body as HttpBody, Frame, SizeHint};
use slab::Slab;
use tokio::time::Instant;

use crate::http::activity::StreamLink;
use crate::http::tasks::contain;
use crate::http::upload::{Reading, UploadProgress};
use crate::http::{grpc, lock};

type Next = Option<Result<Frame<Bytes>, axum::Error>>;

/// The requests that one router is working on.
#[derive(Clone, Default)]
pub(super) struct Exchanges(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    exchanges: Slab<Arc<Exchange>>,
    /// A request is listed only after its first poll, so one may come after all were cut.
    cuts_all: bool,
}

/// One of them. Dropping this ends it.
pub(super) struct InFlight {
    exchange: Arc<Exchange>,
    all: Exchanges,
    key: usize,
}

struct Exchange {
    state: Mutex<State>,
    upload: Option<Reading>,
}

#[derive(Default)]
struct State {
    stage: Stage,
    /// Of whoever does the work, for when it is cut.
    worker: Option<Waker>,
    /// Set for a session, and for a response of a kind that need never end.
    stream: Option<Arc<StreamLink>>,
    is_session: bool,
    ending: Ending,
    frames: u64,
    silence: Option<Silence>,
}

/// What a drain knows of a stream.
struct Silence {
    /// A number that changes with every sign of life.
    progress: u64,
    since: Instant,
    last_look: Instant,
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
    pub(super) fn begin(&self, upload: Option<Reading>) -> InFlight {
        self.insert(State::default(), upload)
    }

    #[cfg(feature = "websocket")]
    pub(super) fn begin_session(&self, link: Arc<StreamLink>) -> InFlight {
        self.insert(State { stream: Some(link), is_session: true, ..State::default() }, None)
    }

    fn insert(&self, mut state: State, upload: Option<Reading>) -> InFlight {
        let mut list = lock(&self.0);
        if list.cuts_all {
            state.stage = Stage::Cancelled;
        }
        let exchange = Arc::new(Exchange { state: Mutex::new(state), upload });
        let key = list.exchanges.insert(exchange.clone());
        InFlight { exchange, all: self.clone(), key }
    }

    /// Ends each stream that calls to this have seen silent for `timeout`, so all of them if it is
    /// zero. Returns whether nothing that came from the router is left.
    pub(super) fn end_streams(&self, timeout: Duration) -> bool {
        let now = Instant::now();
        let mut all_ended = true;
        for exchange in self.snapshot() {
            if exchange.is_silent_stream(timeout, now) {
                exchange.cut();
            }
            all_ended &= matches!(lock(&exchange.state).stage, Stage::Ended(_));
        }
        all_ended
    }

    pub(super) fn end_all(&self) {
        lock(&self.0).cuts_all = true;
        self.snapshot().iter().for_each(|exchange| exchange.cut());
    }

    /// A copy, because cutting runs users' code.
    fn snapshot(&self) -> Vec<Arc<Exchange>> {
        lock(&self.0).exchanges.iter().map(|(_, exchange)| exchange.clone()).collect()
    }
}

impl Exchange {
    fn is_silent_stream(&self, timeout: Duration, now: Instant) -> bool {
        let upload = self.upload.as_ref().map_or_else(UploadProgress::default, Reading::drain);
        let mut state = lock(&self.state);
        let is_handler_at_work = state.stream.is_none() && !upload.waits_for_client;
        let is_stream = state.stream.is_some() || upload.is_streaming;
        if !is_stream || is_handler_at_work || timeout.is_zero() {
            state.silence = None;
            return is_stream && timeout.is_zero();
        }
        // A look may cost a system call.
        if state.silence.as_ref().is_some_and(|silence| now - silence.last_look < timeout / 8) {
            return false;
        }
        // Only the socket shows whether a slow client still reads, or a session still writes.
        let waits_for_client = matches!(state.stage, Stage::Sending { waker: None, .. });
        let link = state.stream.as_ref().filter(|_| waits_for_client || state.is_session);
        let sent = link.map_or(0, |link| link.progress());
        let progress = sent.wrapping_add(state.frames + upload.frames);
        let unchanged = state.silence.take().filter(|silence| silence.progress == progress);
        let since = unchanged.map_or(now, |silence| silence.since);
        state.silence = Some(Silence { progress, since, last_look: now });
        now - since >= timeout
    }

    fn cut(&self) {
        let mut state = lock(&self.state);
        match mem::replace(&mut state.stage, Stage::Cancelled) {
            Stage::Working | Stage::Cancelled => {
                let worker = state.worker.take();
                drop(state);
                worker.inspect(Waker::wake_by_ref);
            }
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
        state.stream.iter().for_each(|link| link.cut());
        self.fail_upload();
        state.ending.frame()
    }

    /// For a reader that outlives the exchange. It comes after the handler and the response body
    /// are gone, so that neither can turn the error into an answer of its own.
    fn fail_upload(&self) {
        self.upload.iter().for_each(Reading::cut);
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
            Self::Trailers => Some(Ok(Frame::trailers(grpc::Status::Unavailable.trailers()))),
            Self::Error => Some(Err(axum::Error::new("the response was cut short by a stop"))),
        }
    }
}

impl InFlight {
    /// Ready when the handler should be dropped.
    pub(super) fn poll_cancelled(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = lock(&self.exchange.state);
        if let Stage::Cancelled = state.stage {
            return Poll::Ready(());
        }
        state.worker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }

    /// Keeps the request in flight until its body has been sent. `None` if it was cancelled.
    pub(super) fn send(self, response: Response<Body>) -> Option<Response<Body>> {
        let (mut head, body) = response.into_parts();
        if body.is_end_stream() {
            drop(body);
            return Some(Response::from_parts(head, Body::empty()));
        }
        let is_stream = (grpc::is_grpc(&head.headers) || is_event_stream(&head.headers))
            && has_unknown_length(&head.headers, &body);
        // Under `Layers`, the response passes through two exchanges, which share one link.
        let stream =
            is_stream.then(|| head.extensions.get_or_insert_default::<Arc<StreamLink>>().clone());
        {
            let mut state = lock(&self.exchange.state);
            if matches!(state.stage, Stage::Cancelled) {
                return None;
            }
            (state.stream, state.ending) = (stream, Ending::of(&head.headers));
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
            state.frames += u64::from(next.is_ready());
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
        let mut state = lock(&self.exchange.state);
        let stage = mem::take(&mut state.stage);
        if let Stage::Cancelled = stage {
            self.exchange.break_off(&state);
        }
        drop(state);
        contain(|| drop(stage));
        lock(&self.all.0).exchanges.remove(self.key);
    }
}
