//! Clients for both versions of HTTP, and for bytes that are neither.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response, request};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::soon;

#[derive(Clone, Copy, Debug)]
pub enum Version {
    Http1,
    Http2,
}

pub const VERSIONS: [Version; 2] = [Version::Http1, Version::Http2];

pub enum Client {
    Http1(http1::SendRequest<Empty<Bytes>>),
    Http2(http2::SendRequest<Empty<Bytes>>),
}

impl Client {
    pub async fn connect(address: SocketAddr, version: Version) -> Self {
        Self::over(TcpStream::connect(address).await.unwrap(), version).await
    }

    pub async fn over(
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        version: Version,
    ) -> Self {
        let io = TokioIo::new(io);
        match version {
            Version::Http1 => {
                let (sender, connection) = http1::handshake(io).await.unwrap();
                tokio::spawn(connection);
                Self::Http1(sender)
            }
            Version::Http2 => {
                let (sender, connection) =
                    http2::handshake(TokioExecutor::new(), io).await.unwrap();
                tokio::spawn(connection);
                Self::Http2(sender)
            }
        }
    }

    pub async fn send(&mut self, path: &str) -> hyper::Result<Response<Incoming>> {
        self.request(Request::get(format!("http://localhost{path}"))).await
    }

    pub async fn request(&mut self, head: request::Builder) -> hyper::Result<Response<Incoming>> {
        let request = head.body(Empty::new()).unwrap();
        match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                soon(sender.send_request(request)).await
            }
            Self::Http2(sender) => soon(sender.send_request(request)).await,
        }
    }

    pub async fn get(&mut self, path: &str) -> hyper::Result<(u16, String)> {
        let response = self.send(path).await?;
        let status = response.status().as_u16();
        let body = soon(response.into_body().collect()).await?.to_bytes();
        Ok((status, String::from_utf8(body.to_vec()).unwrap()))
    }
}

pub async fn get(address: SocketAddr, path: &str) -> (u16, String) {
    Client::connect(address, Version::Http1).await.get(path).await.unwrap()
}

pub fn ok(body: &str) -> (u16, String) {
    (200, body.to_owned())
}

pub async fn send_raw(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

/// Waits for the server to close the connection, and returns what it sent first.
pub async fn until_closed(mut stream: TcpStream) -> Vec<u8> {
    let mut received = Vec::new();
    if let Err(error) = soon(stream.read_to_end(&mut received)).await {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    received
}

pub async fn until_refused(address: SocketAddr) {
    let refused = |error: std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused;
    soon(async {
        while !TcpStream::connect(address).await.is_err_and(refused) {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    })
    .await;
}
