//! Knows whether a connection still owes its peer something.
//!
//! hyper's graceful shutdown waits without limit for a half-sent header, and for an HTTP/2 peer to
//! answer a ping. Such a connection may be dropped, but one whose last response is still on its way
//! to a slow reader may not. So each step of a response holds a [`Busy`]: the handler, the body,
//! every chunk until hyper has taken it, and a write that the socket has refused.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Each `Busy` is a clone, so the count of references is the count of work.
    busy: Busy,
    recently_busy: AtomicBool,
}

#[derive(Clone, Default)]
pub(super) struct Busy(Arc<()>);

impl Activity {
    pub(super) fn busy(&self) -> Busy {
        self.0.recently_busy.store(true, Ordering::Relaxed);
        self.0.busy.clone()
    }

    /// Whether there has been no work at any time since the last call.
    pub(super) fn stayed_quiet(&self) -> bool {
        let busy = Arc::strong_count(&self.0.busy.0) > 1;
        let was_busy = self.0.recently_busy.swap(busy, Ordering::Relaxed);
        !busy && !was_busy
    }
}

pin_project! {
    /// A response future, a body or a chunk that keeps its connection busy.
    pub(super) struct Held<T> {
        #[pin]
        inner: T,
        busy: Busy,
    }
}

impl<T> Held<T> {
    pub(super) fn new(inner: T, busy: Busy) -> Self {
        Self { inner, busy }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for Held<F> {
    type Output = Result<Response<Held<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.inner.poll(cx))?;
        Poll::Ready(Ok(response.map(|body| Held::new(body, this.busy.clone()))))
    }
}

impl<B: Body> Body for Held<B> {
    type Data = Held<B::Data>;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, B::Error>>> {
        let this = self.project();
        let hold = |chunk| Held::new(chunk, this.busy.clone());
        this.inner.poll_frame(cx).map_ok(|frame| frame.map_data(hold))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<D: Buf> Buf for Held<D> {
    fn remaining(&self) -> usize {
        self.inner.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.inner.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.inner.chunks_vectored(slices)
    }

    fn advance(&mut self, count: usize) {
        self.inner.advance(count);
    }
}

/// A socket that keeps its connection busy while a write has to wait.
pub(super) struct Watched<I> {
    io: I,
    activity: Activity,
    blocked: Option<Busy>,
}

impl<I> Watched<I> {
    pub(super) fn new(io: I, activity: Activity) -> Self {
        Self { io, activity, blocked: None }
    }

    fn note<T>(&mut self, write: Poll<T>) -> Poll<T> {
        self.blocked = write.is_pending().then(|| self.activity.busy());
        write
    }
}

impl<I: AsyncRead + Unpin> AsyncRead for Watched<I> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl<I: AsyncWrite + Unpin> AsyncWrite for Watched<I> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.io).poll_write(cx, buf);
        self.note(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.io).poll_write_vectored(cx, slices);
        self.note(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flush = Pin::new(&mut self.io).poll_flush(cx);
        self.note(flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shutdown = Pin::new(&mut self.io).poll_shutdown(cx);
        self.note(shutdown)
    }
}
