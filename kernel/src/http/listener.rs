//! Where connections come from, and what happens when accepting one fails.

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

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
    /// The future is dropped only when the server stops, and the listener with it.
    fn accept(&mut self) -> impl Future<Output = io::Result<(Self::Io, Self::Addr)>> + Send;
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
}

#[cfg(unix)]
impl Listener for tokio::net::UnixListener {
    type Io = tokio::net::UnixStream;
    type Addr = std::os::unix::net::SocketAddr;

    async fn accept(&mut self) -> io::Result<(Self::Io, Self::Addr)> {
        let (stream, peer) = tokio::net::UnixListener::accept(self).await?;
        Ok((stream, peer.into()))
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
