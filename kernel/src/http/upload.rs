//! A request's body, which fails when its client falls silent or its request is cut.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Request, Version};
use http_body::{Body as HttpBody, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep, sleep};

use super::activity::Activity;
use super::tasks::Host;
use super::{grpc, lock};

/// A drain, or a closing connection, waits no longer for a peer that sends nothing.
pub(super) const SILENCE: Duration = Duration::from_secs(2);

/// How often an upload that waits for its client looks whether a drain has begun.
const LOOK_PERIOD: Duration = Duration::from_millis(250);

/// How far an upload has been read. It is in the extensions of each request that has a body.
#[derive(Clone, Default)]
pub(super) struct Reading(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// It is a gRPC stream whose reader has begun, and not reached the end.
    is_streaming: bool,
    frames: u64,
    is_draining: bool,
    failure: Option<Failure>,
    /// Set while the reader waits for the client.
    waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    Silent,
    Cut,
}

/// What a drain sees of an upload.
#[derive(Default)]
pub(super) struct UploadProgress {
    pub(super) is_streaming: bool,
    pub(super) waits_for_client: bool,
    pub(super) frames: u64,
}

impl Reading {
    /// From now on, the client may be silent only for [`SILENCE`].
    pub(super) fn drain(&self) -> UploadProgress {
        let mut state = lock(&self.0);
        state.is_draining = true;
        let State { is_streaming, frames, .. } = *state;
        UploadProgress { is_streaming, waits_for_client: state.waker.is_some(), frames }
    }

    /// Fails a reader that outlives its request.
    pub(super) fn cut(&self) {
        let mut state = lock(&self.0);
        state.failure.get_or_insert(Failure::Cut);
        let waker = state.waker.take();
        drop(state);
        waker.inspect(Waker::wake_by_ref);
    }

    pub(super) fn has_timed_out(&self) -> bool {
        lock(&self.0).failure == Some(Failure::Silent)
    }
}

struct Upload {
    body: Incoming,
    reading: Reading,
    activity: Arc<Activity>,
    is_grpc_stream: bool,
    has_failed: bool,
    /// `None` for gRPC, where a stream may be silent for as long as it likes.
    timer: Option<SilenceTimer>,
}

/// Gives `request` the body that handlers read.
pub(super) fn watch(
    request: Request<Incoming>,
    activity: &Arc<Activity>,
    host: &Arc<Host>,
    idle_timeout: Duration,
) -> (Request<Body>, Option<Reading>) {
    if request.body().is_end_stream() {
        return (request.map(|_| Body::empty()), None);
    }
    let (mut head, body) = request.into_parts();
    let is_grpc_stream = grpc::is_grpc(&head.headers) && !head.headers.contains_key(CONTENT_LENGTH);
    let timer = (!is_grpc_stream || head.version < Version::HTTP_2).then(|| SilenceTimer {
        host: host.clone(),
        idle_timeout,
        silent_since: None,
        draining_since: None,
        next_look: None,
    });
    let (reading, activity) = (Reading::default(), activity.clone());
    head.extensions.insert(reading.clone());
    let shared = Some(reading.clone());
    let upload = Upload { body, reading, activity, is_grpc_stream, has_failed: false, timer };
    (Request::from_parts(head, Body::new(upload)), shared)
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        // The error comes once, so that a reader which skips errors comes to an end.
        if this.has_failed {
            return Poll::Ready(None);
        }
        let next = Pin::new(&mut this.body).poll_frame(cx);
        let goes_on = match &next {
            Poll::Ready(Some(Ok(frame))) => frame.is_data() && !this.body.is_end_stream(),
            Poll::Ready(_) => false,
            Poll::Pending => true,
        };
        let mut state = lock(&this.reading.0);
        if let Some(timer) = &mut this.timer {
            if next.is_ready() {
                timer.silent_since = None;
            } else if timer.poll_expired(state.is_draining, cx).is_ready() {
                state.failure.get_or_insert(Failure::Silent);
            }
        }
        if !goes_on || state.failure == Some(Failure::Silent) {
            this.activity.has_unread_upload.set(false);
        }
        state.is_streaming = this.is_grpc_stream && goes_on && state.failure.is_none();
        state.frames += u64::from(next.is_ready());
        state.waker = next.is_pending().then(|| cx.waker().clone());
        let (kind, message) = match state.failure {
            None => return next.map_err(Into::into),
            Some(Failure::Silent) => (io::ErrorKind::TimedOut, "the client stopped sending"),
            Some(Failure::Cut) => (io::ErrorKind::Other, "the request was cut short by a stop"),
        };
        this.has_failed = true;
        Poll::Ready(Some(Err(io::Error::new(kind, message).into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && lock(&self.reading.0).failure.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let mut state = lock(&self.reading.0);
        state.is_streaming = false;
        // A drain has given up waiting for this client, so the close need not wait again.
        if state.is_draining && state.waker.is_some() {
            self.activity.has_unread_upload.set(false);
        }
    }
}

struct SilenceTimer {
    host: Arc<Host>,
    idle_timeout: Duration,
    silent_since: Option<Instant>,
    draining_since: Option<Instant>,
    next_look: Option<Pin<Box<Sleep>>>,
}

impl SilenceTimer {
    fn poll_expired(&mut self, is_draining: bool, cx: &mut Context<'_>) -> Poll<()> {
        let period = LOOK_PERIOD.min(self.idle_timeout);
        let silent_since = *self.silent_since.get_or_insert_with(Instant::now);
        let next_look = self.next_look.get_or_insert_with(|| Box::pin(sleep(period)));
        loop {
            ready!(next_look.as_mut().poll(cx));
            let now = Instant::now();
            if is_draining || self.host.is_stopping() {
                self.draining_since.get_or_insert(now);
            }
            let in_drain = self.draining_since.map(|since| now - since.max(silent_since));
            if now - silent_since >= self.idle_timeout || in_drain >= Some(SILENCE) {
                return Poll::Ready(());
            }
            next_look.as_mut().reset(now + period);
        }
    }
}
