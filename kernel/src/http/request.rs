//! One request, from hyper to the service and back, down to the last chunk of its response.

use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use bytes::Buf;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::{Body as HttpBody, Frame, SizeHint};
use hyper::body::Incoming;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::abandoned::RunToEnd;
use super::activity::{Busy, StreamLink};
use super::connection::Connection;
use super::grpc::{self, Status};
use super::upload::{self, Reading};

/// A gRPC call's `grpc-timeout`.
type Deadline = Option<Pin<Box<Sleep>>>;

fn has_passed(deadline: &mut Deadline, cx: &mut Context<'_>) -> bool {
    deadline.as_mut().is_some_and(|deadline| deadline.as_mut().poll(cx).is_ready())
}

pub(super) fn begin<F: Future + Send + 'static>(
    connection: &Arc<Connection>,
    request: Request<Incoming>,
    call: impl FnOnce(Request<Body>) -> F,
) -> Responding<F> {
    let (activity, version) = (connection.activity(), request.version());
    let busy = activity.begin_request(!request.body().is_end_stream());
    let (mut request, upload) =
        upload::watch(request, activity, &connection.tasks.host, connection.limits.idle_timeout);
    if !connection.extensions.is_empty() {
        request.extensions_mut().extend(connection.extensions.clone());
    }
    if version == Version::HTTP_2 {
        activity.is_duplex.set(true);
        if request.method() == Method::CONNECT {
            activity.is_upgraded.set(true);
        }
    }

    let mut deadline = None;
    let handler = if request.method().is_safe() {
        Handler::Cancellable { future: call(request) }
    } else if grpc::is_grpc(request.headers()) {
        deadline = grpc::timeout(request.headers()).map(|timeout| Box::pin(sleep(timeout)));
        Handler::Cancellable { future: call(request) }
    } else if connection.has_too_many_abandoned() {
        Handler::Refused
    } else {
        Handler::RunToEnd { future: RunToEnd::new(call(request), connection.clone()) }
    };
    Responding {
        handler,
        connection: connection.clone(),
        version,
        busy: Some(busy),
        upload,
        deadline,
    }
}

pin_project! {
    #[project = HandlerProjection]
    enum Handler<F> where F: Future, F: Send, F: 'static {
        Cancellable { #[pin] future: F },
        RunToEnd { #[pin] future: RunToEnd<F> },
        Refused,
    }
}

pin_project! {
    pub(super) struct Responding<F> where F: Future, F: Send, F: 'static {
        #[pin]
        handler: Handler<F>,
        connection: Arc<Connection>,
        version: Version,
        // It passes to the response's body.
        busy: Option<Busy>,
        upload: Option<Reading>,
        deadline: Deadline,
    }
}

impl<F, B, E> Future for Responding<F>
where
    F: Future<Output = Result<Response<B>, E>> + Send + 'static,
    B: HttpBody,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let poll = match this.handler.project() {
            HandlerProjection::Cancellable { future } => future.poll(cx)?.map(|it| it.map(Some)),
            HandlerProjection::RunToEnd { future } => future.poll(cx)?.map(|it| it.map(Some)),
            HandlerProjection::Refused => {
                let mut response = Response::new(None);
                *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
                Poll::Ready(response)
            }
        };
        let mut response = match poll {
            Poll::Ready(response) => response,
            Poll::Pending if has_passed(this.deadline, cx) => {
                Status::DeadlineExceeded.response(None)
            }
            Poll::Pending => return Poll::Pending,
        };
        // axum's extractors answer 400 to any body that fails, which tells a client not to retry.
        if response.status() == StatusCode::BAD_REQUEST
            && this.upload.as_ref().is_some_and(Reading::has_timed_out)
        {
            *response.status_mut() = StatusCode::REQUEST_TIMEOUT;
        }

        let activity = this.connection.activity();
        let is_open_ended =
            response.body().as_ref().is_some_and(|body| body.size_hint().exact().is_none())
                && !response.headers().contains_key(CONTENT_LENGTH);
        prepare_connection(this.connection, *this.version, &mut response, is_open_ended);
        let mut busy = this.busy.take().expect("it is not polled after its end");
        if let Some(link) = response.extensions_mut().remove::<Arc<StreamLink>>() {
            busy = link.attach(activity);
        }
        let _open_ended = is_open_ended.then(|| activity.begin_open_ended_body());
        let deadline = this.deadline.take();
        Poll::Ready(Ok(response.map(|body| ResponseBody { body, busy, deadline, _open_ended })))
    }
}

/// Settles how the response is delimited, and whether it is the connection's last.
fn prepare_connection<B>(
    connection: &Connection,
    version: Version,
    response: &mut Response<B>,
    is_open_ended: bool,
) {
    let (activity, permit) = (connection.activity(), &connection.permit);
    if version == Version::HTTP_2 {
        // A connection that a stream keeps open would make no room, and take no more requests.
        if !activity.may_stay_busy() && permit.take_turn_to_close() {
            activity.ask_to_close();
        }
        return;
    }
    if response.status() != StatusCode::SWITCHING_PROTOCOLS
        && (connection.tasks.host.is_stopping() || permit.take_turn_to_close())
    {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if version < Version::HTTP_11 {
        if is_open_ended {
            activity.ends_with_close.set(true);
        }
    } else if response.version() < Version::HTTP_11 {
        // A proxy passes on its upstream's version, and hyper would then send no chunks.
        *response.version_mut() = Version::HTTP_11;
    }
}

pin_project! {
    /// A body that keeps its connection busy.
    pub(super) struct ResponseBody<B> {
        #[pin]
        body: Option<B>,
        busy: Busy,
        deadline: Deadline,
        _open_ended: Option<Busy>,
    }
}

impl<B: HttpBody> HttpBody for ResponseBody<B> {
    type Data = Chunk<B::Data>;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, B::Error>>> {
        let mut this = self.project();
        let Some(body) = this.body.as_mut().as_pin_mut() else { return Poll::Ready(None) };
        if has_passed(this.deadline, cx) {
            this.body.set(None);
            return Poll::Ready(Some(Ok(Frame::trailers(Status::DeadlineExceeded.trailers()))));
        }
        let hold = |data| Chunk { data, _busy: this.busy.clone() };
        body.poll_frame(cx).map_ok(|frame| frame.map_data(hold))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or_else(|| SizeHint::with_exact(0), B::size_hint)
    }
}

/// Data that keeps its connection busy.
pub(super) struct Chunk<D> {
    data: D,
    _busy: Busy,
}

impl<D: Buf> Buf for Chunk<D> {
    fn remaining(&self) -> usize {
        self.data.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.data.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.data.chunks_vectored(slices)
    }

    fn advance(&mut self, count: usize) {
        self.data.advance(count);
    }
}
