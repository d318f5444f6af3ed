//! Where connections come from, and what happens when accepting one fails.

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use socket2::{SockAddr, SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::unconstrained;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A source of connections. Implement it to serve over another transport, such as TLS.
pub trait Listener: Send + 'static {
    /// One connection.
    type Io: AsyncRead + AsyncWrite + Unpin + Send + 'static;
    /// The peer's address. Its `Debug` form names the connection's task.
    type Addr: Clone + Debug + Send + Sync + 'static;

    /// Waits for the next connection. No other is accepted meanwhile, so leave handshakes to the
    /// first read of [`Io`](Self::Io).
    ///
    /// # Errors
    /// An error is logged, and the call is repeated after a pause of 5 ms that doubles up to 1 s.
    ///
    /// # Cancel safety
    /// The future is dropped only when the server stops.
    fn accept(&mut self) -> impl Future<Output = io::Result<(Self::Io, Self::Addr)>> + Send;

    /// Takes a connection that is already waiting, if there is one. A server that stops calls this
    /// until it gives `None`, since closing the listener would reset those connections.
    ///
    /// The default polls [`accept`](Self::accept) once.
    fn accept_waiting(&mut self) -> Option<(Self::Io, Self::Addr)> {
        let accept = pin!(unconstrained(self.accept()));
        match accept.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(accepted) => accepted.ok(),
            Poll::Pending => None,
        }
    }
}

/// Sets `TCP_NODELAY` on each connection: hyper batches its writes itself.
impl Listener for TcpListener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = TcpListener::accept(self).await?;
        // This fails only if the peer has already gone, which the first read will show.
        let _ = stream.set_nodelay(true);
        Ok((stream, peer))
    }

    fn accept_waiting(&mut self) -> Option<(TcpStream, SocketAddr)> {
        let (socket, peer) = accept_now(SockRef::from(&*self))?;
        let _ = socket.set_tcp_nodelay(true);
        Some((TcpStream::from_std(socket.into()).ok()?, peer.as_socket()?))
    }
}

#[cfg(unix)]
impl Listener for tokio::net::UnixListener {
    type Io = tokio::net::UnixStream;
    type Addr = std::os::unix::net::SocketAddr;

    async fn accept(&mut self) -> io::Result<(Self::Io, Self::Addr)> {
        let (stream, peer) = tokio::net::UnixListener::accept(self).await?;
        Ok((stream, peer.into()))
    }

    fn accept_waiting(&mut self) -> Option<(Self::Io, Self::Addr)> {
        let stream = std::os::unix::net::UnixStream::from(accept_now(SockRef::from(&*self))?.0);
        let peer = stream.peer_addr().ok()?;
        Some((Self::Io::from_std(stream).ok()?, peer))
    }
}

/// Asks the operating system, because tokio goes by what its reactor has seen so far.
fn accept_now(listener: SockRef<'_>) -> Option<(Socket, SockAddr)> {
    loop {
        match listener.accept() {
            Ok((socket, peer)) => {
                return socket.set_nonblocking(true).ok().map(|()| (socket, peer));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(_) => return None,
        }
    }
}

/// Accepts a connection, however many errors come first.
pub(super) async fn next<L: Listener>(listener: &mut L) -> (L::Io, L::Addr) {
    let mut pause = FIRST_PAUSE;
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, retry_in = ?pause, "cannot accept a connection"),
        }
        // With no descriptor left, the connection stays queued and `accept` fails at once again.
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
