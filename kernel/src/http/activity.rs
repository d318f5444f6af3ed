//! Knows whether a connection still owes its peer something.
//!
//! hyper's graceful shutdown waits without limit for a half-sent header, and for an HTTP/2 peer to
//! answer a ping. Such a connection may be dropped, but one whose last response is still on its way
//! to a slow reader may not. So each step of a response holds a [`Busy`]: the handler, the body,
//! every chunk until hyper has taken it, and a write that the socket has refused.

use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Response, StatusCode, Version};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Each `Busy` is a clone, so the count of references is the count of work.
    busy: Busy,
    recently_busy: AtomicBool,
    requests: AtomicU64,
    last_request_had_body: AtomicBool,
    /// Nothing but the end of the connection will tell the peer where its answer ends.
    ends_with_close: AtomicBool,
    /// Evicted already, or upgraded to a protocol whose idleness we cannot see.
    exempt: AtomicBool,
    eviction: Notify,
    claims_upheld: AtomicUsize,
    claims_given_up: AtomicUsize,
}

#[derive(Clone, Default)]
pub(super) struct Busy {
    count: Arc<()>,
    claim: Option<Arc<Claim>>,
}

/// One request's part of the work, down to its last chunk. A connection whose claims have all been
/// given up counts as quiet, though a peer that does not read keeps it busy.
pub(super) struct Claim {
    connection: Activity,
    is_given_up: AtomicBool,
}

impl Claim {
    pub(super) fn give_up(&self) {
        if !self.is_given_up.swap(true, Ordering::Relaxed) {
            self.connection.0.claims_given_up.fetch_add(1, Ordering::Relaxed);
            self.connection.0.claims_upheld.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Shared { claims_upheld, claims_given_up, .. } = &*self.connection.0;
        let count = if *self.is_given_up.get_mut() { claims_given_up } else { claims_upheld };
        count.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Activity {
    pub(super) fn busy(&self) -> Busy {
        self.0.recently_busy.store(true, Ordering::Relaxed);
        self.0.busy.clone()
    }

    pub(super) fn begin_request(&self, has_body: bool) -> Busy {
        self.0.requests.fetch_add(1, Ordering::Relaxed);
        self.0.last_request_had_body.store(has_body, Ordering::Relaxed);
        self.busy()
    }

    /// The claim lasts as long as `busy` and its clones do.
    pub(super) fn claim(&self, busy: &mut Busy) -> Arc<Claim> {
        self.0.claims_upheld.fetch_add(1, Ordering::Relaxed);
        let claim = Claim { connection: self.clone(), is_given_up: AtomicBool::new(false) };
        busy.claim.insert(Arc::new(claim)).clone()
    }

    pub(super) fn requests(&self) -> u64 {
        self.0.requests.load(Ordering::Relaxed)
    }

    pub(super) fn last_request_had_body(&self) -> bool {
        self.0.last_request_had_body.load(Ordering::Relaxed)
    }

    pub(super) fn ends_with_close(&self) -> bool {
        self.0.ends_with_close.load(Ordering::Relaxed)
    }

    pub(super) fn is_busy(&self) -> bool {
        Arc::strong_count(&self.0.busy.count) > 1
    }

    /// Whether there has been no work at any time since the last call, or none that still counts.
    pub(super) fn stayed_quiet(&self) -> bool {
        let is_given_up = self.0.claims_given_up.load(Ordering::Relaxed) > 0
            && self.0.claims_upheld.load(Ordering::Relaxed) == 0;
        let busy = self.is_busy();
        let was_busy = self.0.recently_busy.swap(busy, Ordering::Relaxed);
        is_given_up || (!busy && !was_busy)
    }

    pub(super) fn is_evictable(&self) -> bool {
        !self.is_busy() && !self.0.exempt.load(Ordering::Relaxed)
    }

    pub(super) fn exempt_from_eviction(&self) {
        self.0.exempt.store(true, Ordering::Relaxed);
    }

    /// Asks the connection to close, to make room for another.
    pub(super) fn evict(&self) {
        self.exempt_from_eviction();
        self.0.eviction.notify_one();
    }

    pub(super) async fn evicted(&self) {
        self.0.eviction.notified().await;
    }
}

pin_project! {
    /// A response future that keeps its connection busy.
    pub(super) struct Responding<F> {
        #[pin]
        pub(super) response: F,
        pub(super) busy: Busy,
        // Tells an HTTP/1 peer to send nothing more.
        pub(super) is_last: bool,
        // The connection, if its peer speaks HTTP/1.0, which has no chunks.
        pub(super) unchunked: Option<Activity>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body, E> Future for Responding<F> {
    type Output = Result<Response<Held<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = ready!(this.response.poll(cx))?;
        if *this.is_last && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if this.unchunked.is_none() && response.version() < Version::HTTP_11 {
            // A proxy passes on its upstream's version, and hyper would then send no chunks.
            *response.version_mut() = Version::HTTP_11;
        }
        if let Some(connection) = this.unchunked
            && response.body().size_hint().exact().is_none()
            && !response.headers().contains_key(CONTENT_LENGTH)
        {
            connection.0.ends_with_close.store(true, Ordering::Relaxed);
        }
        Poll::Ready(Ok(response.map(|inner| Held { inner, busy: this.busy.clone() })))
    }
}

pin_project! {
    /// A body or a chunk that keeps its connection busy.
    pub(super) struct Held<T> {
        #[pin]
        inner: T,
        busy: Busy,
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
        let hold = |inner| Held { inner, busy: this.busy.clone() };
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
