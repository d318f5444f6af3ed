//! A connection's socket: lent to hyper, then closed so that the last answer gets through, or so
//! that the peer sees that it did not.

use std::future::poll_fn;
use std::io::{self, IoSlice, Write as _};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::Listener;
use super::capacity::Permit;
use super::tasks::Host;
use super::transport::Io;
use super::upload::SILENCE;

/// How long a peer that has its whole answer may go on sending.
const LONGEST_LINGER: Duration = Duration::from_secs(30);

/// How often a closing socket looks at its send queue.
const LOOK_PERIOD: Duration = Duration::from_millis(25);

/// The right to read and write a connection's transport, which closes when this is dropped.
pub(super) struct Socket {
    permit: Arc<Permit>,
    close: Close,
}

/// What closing the socket would tell the peer.
#[derive(Clone, Copy, PartialEq)]
enum Close {
    Nothing,
    /// An answer that ends with the connection is under way, so a close must be a reset.
    Unfinished,
    Finished,
}

impl Socket {
    pub(super) fn new<L: Listener>(io: L::Io, permit: Arc<Permit>) -> Self {
        permit.activity().transport.open::<L>(io);
        Self { permit, close: Close::Nothing }
    }

    fn read(&self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let activity = self.permit.activity();
        let read = activity.transport.with_io(|io| io.poll_read(cx, buffer));
        if read.is_ready() {
            activity.heard_from_peer();
        }
        read
    }

    /// The operating system is told ahead, so that this holds even if the process dies. Only TCP
    /// has a reset.
    fn set_close(&mut self, close: Close) {
        self.close = close;
        let linger = (close == Close::Unfinished).then_some(Duration::ZERO);
        // This fails only if the peer has already gone.
        self.permit.activity().transport.with_tcp(|tcp| SockRef::from(tcp).set_linger(linger).ok());
    }

    /// The socket comes back through the channel when the borrower drops it.
    pub(super) fn lend(self) -> (Lent, oneshot::Receiver<Self>) {
        let (owner, returned) = oneshot::channel();
        (Lent(Some((self, owner))), returned)
    }

    /// Closes the socket once the peer has its answer and has stopped sending. Input to a closed
    /// socket resets the connection, and the reset overtakes the answer (RFC 9112, section 9.6).
    pub(super) async fn close(self, host: &Host, idle_timeout: Duration) {
        if self.close == Close::Unfinished {
            return;
        }
        let activity = self.permit.activity().clone();
        // A client whose stream was cut has had its time, and need not be reading at all.
        let is_cut = activity.has_cut_stream.get();
        let silence = if is_cut { SILENCE / 2 } else { SILENCE };
        let mut expects_input = activity.is_duplex.get() || activity.has_unread_upload.get();
        let (mut is_shut_down, mut scratch) = (false, Vec::with_capacity(16 * 1024));
        let mut discard = |cx: &mut Context<'_>| {
            is_shut_down =
                is_shut_down || activity.transport.with_io(|io| io.poll_shutdown(cx)).is_ready();
            let mut buffer = ReadBuf::uninit(scratch.spare_capacity_mut());
            self.read(cx, &mut buffer).map_ok(|()| buffer.filled().len())
        };

        let mut queued = activity.transport.queued();
        let (mut last_progress, mut last_input) = (Instant::now(), Instant::now());
        loop {
            let wait =
                if expects_input || !queued.is_empty() { LOOK_PERIOD } else { Duration::ZERO };
            match timeout(wait, poll_fn(&mut discard)).await {
                Ok(Ok(0) | Err(_)) => return,
                Ok(Ok(_)) => (expects_input, last_input) = (true, Instant::now()),
                Err(_) => {}
            }
            let before = std::mem::replace(&mut queued, activity.transport.queued());
            if queued != before {
                last_progress = Instant::now();
            }
            let is_silent = last_input.max(last_progress).elapsed() >= silence;
            let is_done = if queued.is_empty() {
                // Over HTTP/1, what still comes is only an upload that nobody wants.
                let is_hurried = host.is_stopping() && !activity.is_duplex.get();
                let limit = if is_hurried { SILENCE } else { LONGEST_LINGER };
                !expects_input
                    || is_silent
                    || last_progress.elapsed() >= limit
                    || activity.is_evicted.get()
                    || host.is_out_of_time()
            } else if is_cut {
                is_silent || host.is_out_of_time()
            } else {
                (is_silent && !queued.waits_for_reader()) || last_progress.elapsed() >= idle_timeout
            };
            if is_done {
                return;
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.permit.activity().transport.close();
    }
}

/// Tells the connection's activity how its writes fare. It is `None` only during the drop.
pub(super) struct Lent(Option<(Socket, oneshot::Sender<Socket>)>);

impl Lent {
    fn socket(&mut self) -> &mut Socket {
        &mut self.0.as_mut().expect("the socket is returned only by the drop").0
    }

    fn write(
        &mut self,
        write: impl FnOnce(Pin<&mut dyn Io>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let socket = self.socket();
        if socket.close == Close::Nothing && socket.permit.activity().ends_with_close.get() {
            socket.set_close(Close::Unfinished);
        }
        let activity = socket.permit.activity();
        let written = activity.transport.with_io(write);
        activity.write_is_blocked.set(written.is_pending());
        if let Poll::Ready(Ok(bytes @ 1..)) = written {
            activity.wrote(bytes);
        }
        written
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((socket, owner)) = self.0.take() {
            socket.permit.activity().write_is_blocked.set(false);
            let _ = owner.send(socket);
        }
    }
}

impl AsyncRead for Lent {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket().read(cx, buf)
    }
}

impl AsyncWrite for Lent {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(|io| io.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // Copying this little costs far less than `writev` does over `send`.
        let mut joined = [0; 1024];
        let mut rest = &mut joined[..];
        if slices.iter().all(|slice| rest.write_all(slice).is_ok()) {
            let unused = rest.len();
            return self.poll_write(cx, &joined[..joined.len() - unused]);
        }
        self.write(|io| io.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        let transport = self.0.as_ref().map(|(socket, _)| &socket.permit.activity().transport);
        transport.is_some_and(|transport| transport.with_io(|io| io.is_write_vectored()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(|io| io.poll_flush(cx).map_ok(|()| 0)).map_ok(drop)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper shuts down only after a whole answer.
        if self.socket().close == Close::Unfinished {
            self.socket().set_close(Close::Finished);
        }
        self.write(|io| io.poll_shutdown(cx).map_ok(|()| 0)).map_ok(drop)
    }
}
