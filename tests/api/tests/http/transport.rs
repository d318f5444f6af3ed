//! A listener of one's own, whose connections do not keep their socket to the end.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Router;
use axum::routing::get;
use kernel::http::Listener;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};

use crate::client::{send_raw, until_closed};
use crate::fixture::{self, short_deadline};

struct Early {
    listener: TcpListener,
    stranger: Arc<TcpStream>,
}

/// Closes its socket when it is shut down, and another socket then gets that descriptor.
struct Connection {
    socket: Option<TcpStream>,
    stranger: Arc<TcpStream>,
    copies: Vec<OwnedFd>,
}

impl Listener for Early {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> io::Result<(Connection, SocketAddr)> {
        let (socket, peer) = self.listener.accept().await?;
        let stranger = self.stranger.clone();
        Ok((Connection { socket: Some(socket), stranger, copies: Vec::new() }, peer))
    }

    fn tcp_stream(io: &Connection) -> Option<&TcpStream> {
        io.socket.as_ref()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket.as_mut().map_or(Poll::Pending, |socket| Pin::new(socket).poll_read(cx, buf))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.socket.as_mut().unwrap()).poll_write(cx, buf)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(closed) = self.socket.take().map(|socket| socket.as_raw_fd()) {
            while self.copies.last().is_none_or(|copy| copy.as_raw_fd() < closed) {
                let copy = self.stranger.as_fd().try_clone_to_owned()?;
                self.copies.push(copy);
            }
        }
        Poll::Ready(Ok(()))
    }
}

#[tokio::test]
async fn a_descriptor_that_its_connection_has_closed_is_not_asked_for_its_send_queue() {
    let never_reads = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stranger = Arc::new(TcpStream::connect(never_reads.local_addr().unwrap()).await.unwrap());
    while stranger.try_write(&[0; 1 << 16]).is_ok() {}

    let router = Router::new().route("/", get(async || "hello"));
    let running = fixture::start(
        move |cx, listener| kernel::http::serve(cx, Early { listener, stranger }, router),
        short_deadline,
    );
    let running = running.await;
    let client = send_raw(running.address, b"GET / HTTP/1.0\r\n\r\n").await;
    assert!(until_closed(client).await.ends_with(b"hello"));
    running.app.shutdown().await.unwrap();
}
