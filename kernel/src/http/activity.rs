//! Knows whether a connection still owes its peer something.
//!
//! hyper's graceful shutdown waits without limit for a half-sent header, and for an HTTP/2 peer to
//! answer a ping. Such a connection may be closed, but one whose last response is still on its way
//! to a slow reader may not. So each step of a response holds a [`Busy`]: the handler, the body,
//! and every chunk until hyper has taken it. A write that has to wait counts too.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::lock;
use super::transport::Transport;

#[derive(Default)]
pub(super) struct Activity {
    /// Each `Busy` holds a clone, so the count of references is the count of work.
    work: Arc<()>,
    /// The same for response bodies of unknown length, which may never end.
    open_ended: Arc<()>,
    recently_busy: Flag,
    requests: AtomicU64,
    /// Counted only while the connection is duplex.
    reads: AtomicU64,
    written: AtomicU64,
    /// Streams that have been cut, and of which hyper still holds a part.
    stuck_streams: AtomicUsize,
    pub(super) transport: Transport,
    pub(super) write_is_blocked: Flag,
    /// The last request's body has not been read to its end.
    pub(super) has_unread_upload: Flag,
    /// A stream has been cut since the last request.
    pub(super) has_cut_stream: Flag,
    /// Its listener's handshake had to wait for the peer.
    pub(super) has_handshake: Flag,
    /// The peer may send at any time, as over HTTP/2 or a WebSocket.
    pub(super) is_duplex: Flag,
    /// It carries another protocol, whose idleness we cannot see.
    pub(super) is_upgraded: Flag,
    /// Nothing but the end of the connection will tell the peer where its answer ends.
    pub(super) ends_with_close: Flag,
    /// It was idle at the cap, and has been asked to make room.
    pub(super) is_evicted: Flag,
    close: Notify,
}

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    pub(super) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(super) fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }

    pub(super) fn replace(&self, value: bool) -> bool {
        self.0.swap(value, Relaxed)
    }
}

/// Keeps a connection open while it lives.
#[derive(Clone)]
pub(super) struct Busy {
    _held: Arc<dyn Send + Sync>,
}

impl Activity {
    pub(super) fn busy(&self) -> Busy {
        self.recently_busy.set(true);
        Busy { _held: self.work.clone() }
    }

    pub(super) fn begin_request(&self, has_body: bool) -> Busy {
        self.requests.fetch_add(1, Relaxed);
        self.has_unread_upload.set(has_body);
        self.has_cut_stream.set(false);
        self.busy()
    }

    pub(super) fn begin_open_ended_body(&self) -> Busy {
        Busy { _held: self.open_ended.clone() }
    }

    pub(super) fn may_stay_busy(&self) -> bool {
        Arc::strong_count(&self.open_ended) > 1 || self.is_upgraded.get()
    }

    pub(super) fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }

    pub(super) fn heard_from_peer(&self) {
        if self.is_duplex.get() {
            self.reads.fetch_add(1, Relaxed);
        }
    }

    /// A number that changes with each request, and with all that an HTTP/2 peer sends as it reads.
    pub(super) fn signs_of_use(&self) -> u64 {
        self.requests() + self.reads.load(Relaxed)
    }

    pub(super) fn wrote(&self, bytes: usize) {
        self.written.fetch_add(bytes as u64, Relaxed);
    }

    /// A number that changes whenever the peer takes something that was written.
    pub(super) fn progress(&self) -> u64 {
        self.written.load(Relaxed).wrapping_sub(self.transport.queued().unacknowledged as u64)
    }

    pub(super) fn has_work(&self) -> bool {
        Arc::strong_count(&self.work) > 1
    }

    fn has_stuck_stream(&self) -> bool {
        self.stuck_streams.load(Relaxed) > 0
    }

    /// Whether all that its peer has yet to read belongs to streams that were cut.
    pub(super) fn owes_only_cut_streams(&self) -> bool {
        let stuck = self.stuck_streams.load(Relaxed) as u64;
        stuck > 0 && (!self.is_duplex.get() || self.requests() == stuck)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.has_work() || (self.write_is_blocked.get() && !self.has_stuck_stream())
    }

    /// Whether it has not been busy at any time since the last call.
    pub(super) fn stayed_quiet(&self) -> bool {
        let busy = self.is_busy();
        !self.recently_busy.replace(busy) && !busy
    }

    pub(super) fn is_evictable(&self) -> bool {
        !self.is_busy() && !self.is_evicted.get() && !self.is_upgraded.get()
    }

    pub(super) fn evict(&self) {
        self.is_evicted.set(true);
        self.ask_to_close();
    }

    pub(super) fn ask_to_close(&self) {
        self.close.notify_one();
    }

    pub(super) async fn asked_to_close(&self) {
        self.close.notified().await;
    }
}

/// Links a stream or a WebSocket session to its connection, which it reaches in the response's
/// extensions. It keeps the connection busy until it is dropped or cut, so a client that has
/// stopped reading cannot keep a connection open with a stream that was cut.
#[derive(Default)]
pub(super) struct StreamLink(Mutex<Link>);

#[derive(Default)]
struct Link {
    connection: Option<Arc<Activity>>,
    busy: Option<Busy>,
    is_cut: bool,
}

impl StreamLink {
    /// The body and its chunks hold the result, in place of a `Busy` of their own.
    pub(super) fn attach(self: Arc<Self>, connection: &Arc<Activity>) -> Busy {
        let mut link = lock(&self.0);
        if link.connection.is_none() {
            link.connection = Some(connection.clone());
            link.busy = Some(connection.busy());
            link.release_if_cut();
        }
        drop(link);
        Busy { _held: self }
    }

    pub(super) fn cut(&self) {
        let mut link = lock(&self.0);
        link.is_cut = true;
        link.release_if_cut();
    }

    /// See [`Activity::progress`].
    pub(super) fn progress(&self) -> u64 {
        lock(&self.0).connection.as_ref().map_or(0, |connection| connection.progress())
    }
}

impl Link {
    fn release_if_cut(&mut self) {
        if let Some(connection) = &self.connection
            && self.is_cut
            && self.busy.take().is_some()
        {
            connection.stuck_streams.fetch_add(1, Relaxed);
            connection.has_cut_stream.set(true);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(connection) = &self.connection
            && self.is_cut
        {
            connection.stuck_streams.fetch_sub(1, Relaxed);
        }
    }
}
