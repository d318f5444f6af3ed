//! A connection's socket: lent to hyper, then closed so that the last answer gets through, or so
//! that the peer sees that it did not.

use std::any::Any;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::activity::Busy;
use super::capacity::Permit;

/// How long a peer may go on sending after its answer.
const LONGEST_LINGER: Duration = Duration::from_secs(30);

/// A peer that has sent nothing for this long has finished.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Socket<I> {
    io: I,
    permit: Permit,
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

impl<I: 'static> Socket<I> {
    /// The operating system is told ahead, so that this holds even if the process dies. Only TCP
    /// has a reset.
    fn set_close(&mut self, close: Close) {
        self.close = close;
        if let Some(tcp) = (&self.io as &dyn Any).downcast_ref::<TcpStream>() {
            let linger = (close == Close::Unfinished).then_some(Duration::ZERO);
            // This fails only if the peer has already gone.
            let _ = SockRef::from(tcp).set_linger(linger);
        }
    }
}

impl<I: AsyncRead + AsyncWrite + Unpin> Socket<I> {
    pub(super) fn new(io: I, permit: Permit) -> Self {
        Self { io, permit, close: Close::Nothing }
    }

    /// The socket comes back through the channel when the borrower drops it.
    pub(super) fn lend(self) -> (Lent<I>, oneshot::Receiver<Self>) {
        let (owner, returned) = oneshot::channel();
        (Lent { loan: Some((self, owner)), blocked: None }, returned)
    }

    /// Discards what the peer is still sending. Closing a socket with unread input resets the
    /// connection, and the reset overtakes the answer (RFC 9112, section 9.6).
    pub(super) async fn linger(mut self) {
        if self.close == Close::Unfinished {
            return;
        }
        let expects_more = self.permit.activity().last_request_had_body();
        let mut patience = if expects_more { SILENCE } else { Duration::ZERO };
        let discard = async {
            // hyper has done this, unless it ended with an error.
            let _ = poll_fn(|cx| Pin::new(&mut self.io).poll_shutdown(cx)).await;
            let mut scratch = Vec::with_capacity(16 * 1024);
            let mut read = |cx: &mut Context<'_>| {
                let mut buffer = ReadBuf::uninit(scratch.spare_capacity_mut());
                let read = Pin::new(&mut self.io).poll_read(cx, &mut buffer);
                read.map_ok(|()| buffer.filled().len())
            };
            while let Ok(Ok(1..)) = timeout(patience, poll_fn(&mut read)).await {
                patience = SILENCE;
            }
        };
        let _ = timeout(LONGEST_LINGER, discard).await;
    }
}

/// Keeps its connection busy while a write has to wait.
pub(super) struct Lent<I> {
    /// `None` only during the drop.
    loan: Option<(Socket<I>, oneshot::Sender<Socket<I>>)>,
    blocked: Option<Busy>,
}

impl<I: Unpin + 'static> Lent<I> {
    fn socket(&mut self) -> &mut Socket<I> {
        &mut self.loan.as_mut().expect("the socket is returned only by the drop").0
    }

    fn write<T>(&mut self, write: impl FnOnce(Pin<&mut I>) -> Poll<T>) -> Poll<T> {
        let socket = self.socket();
        if socket.close == Close::Nothing && socket.permit.activity().ends_with_close() {
            socket.set_close(Close::Unfinished);
        }
        let written = write(Pin::new(&mut socket.io));
        self.blocked = written.is_pending().then(|| socket.permit.activity().busy());
        written
    }
}

impl<I> Drop for Lent<I> {
    fn drop(&mut self) {
        if let Some((socket, owner)) = self.loan.take() {
            let _ = owner.send(socket);
        }
    }
}

impl<I: AsyncRead + Unpin + 'static> AsyncRead for Lent<I> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket().io).poll_read(cx, buf)
    }
}

impl<I: AsyncWrite + Unpin + 'static> AsyncWrite for Lent<I> {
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
        self.write(|io| io.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.loan.as_ref().is_some_and(|(socket, _)| socket.io.is_write_vectored())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(|io| io.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper shuts down only after a whole answer.
        if self.socket().close == Close::Unfinished {
            self.socket().set_close(Close::Finished);
        }
        self.write(|io| io.poll_shutdown(cx))
    }
}
