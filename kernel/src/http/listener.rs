//! Where connections come from, and what happens when accepting one fails.

use std::any::Any;
use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use http::Extensions;
use kernel_scope::internal::problem;
use socket2::{SockAddr, SockRef, Socket, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::unconstrained;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A peer that has vanished is found after a minute of silence and the system's count of probes.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));

/// A source of connections. Implement it to serve over another transport.
pub trait Listener: Send + 'static {
    /// One connection.
    type Io: AsyncRead + AsyncWrite + Unpin + Send + 'static;
    /// The peer's address. Its `Debug` form names the connection's task.
    type Addr: Clone + Debug + Send + Sync + 'static;

    /// Waits for the next connection. No other is accepted meanwhile, so leave slow steps to
    /// [`handshake`](Self::handshake).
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

    /// Prepares a connection, in that connection's own task, and gives what each of its requests
    /// should have in its extensions. The default does nothing.
    ///
    /// The connection is closed if this fails, or takes longer than 10 s or the idle timeout. A
    /// server that stops gives it 2 s.
    fn handshake(io: &mut Self::Io) -> impl Future<Output = io::Result<Extensions>> + Send {
        let _ = io;
        async { Ok(Extensions::new()) }
    }

    /// The TCP connection beneath `io`. With it, a server can wait until the last answer has been
    /// delivered, and reset a connection whose HTTP/1.0 response was cut.
    ///
    /// The default finds it if [`Io`](Self::Io) is a `TcpStream`. Override it if `Io` wraps one.
    fn tcp_stream(io: &Self::Io) -> Option<&TcpStream> {
        (io as &dyn Any).downcast_ref()
    }
}

/// Sets `TCP_NODELAY` on each connection, since hyper batches its writes itself, and TCP
/// keep-alive, with a first probe after 60 s.
impl Listener for TcpListener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = TcpListener::accept(self).await?;
        set_options(&SockRef::from(&stream));
        Ok((stream, peer))
    }

    fn accept_waiting(&mut self) -> Option<(TcpStream, SocketAddr)> {
        let (socket, peer) = accept_now(SockRef::from(&*self))?;
        set_options(&socket);
        Some((TcpStream::from_std(socket.into()).ok()?, peer.as_socket()?))
    }
}

/// These fail only if the peer has already gone, which the first read will show.
fn set_options(socket: &Socket) {
    let _ = socket.set_tcp_nodelay(true);
    let _ = socket.set_tcp_keepalive(&KEEPALIVE);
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
            Err(error) => problem!(
                WARN,
                error = display(&error),
                retry_in = debug(&pause),
                "cannot accept a connection"
            ),
        }
        // With no descriptor left, the connection stays queued and `accept` fails at once again.
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
