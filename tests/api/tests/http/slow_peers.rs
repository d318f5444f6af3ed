//! Clients that read slowly, stop reading, stop sending or vanish.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::extract::ws::{self, WebSocketUpgrade};
use axum::middleware::map_request;
use axum::response::Response;
use axum::routing::{any, get, post};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use kernel::http::{Listener, Server, websocket};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};
use tokio_tungstenite::tungstenite::Message;

use crate::client::{self, Client, Version, ok, send_raw, until_closed};
use crate::fixture::{Running, serve, serve_with, skip, soon};

const LARGE: usize = 8 << 20;
pub const STALLED_UPLOAD: &[u8] = b"POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\na";

pub fn routes() -> Router {
    Router::new()
        .route("/", get(async || "hello"))
        .route("/large", get(async || vec![b'x'; LARGE]))
        .route("/upload", post(async |body: Bytes| body))
        .route("/farewell", any(farewell))
}

async fn farewell(upgrade: WebSocketUpgrade) -> Response {
    websocket(upgrade, async |mut socket, stopping| {
        stopping.requested().await;
        for _ in 0..16 {
            socket.send(ws::Message::binary(vec![0; 1 << 16])).await?;
        }
        Ok(socket.send(ws::Message::Close(None)).await?)
    })
}

/// Reads about 4 MB a second at most.
struct Throttled(TcpStream, Pin<Box<Sleep>>);

impl AsyncRead for Throttled {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.1.as_mut().poll(cx));
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(cx, buf))?;
        self.1.set(sleep(Duration::from_micros((buf.filled().len() - before) as u64 / 4)));
        Poll::Ready(Ok(()))
    }
}

pub async fn throttled(address: SocketAddr) -> impl AsyncRead + AsyncWrite + Unpin {
    let stream = TcpStream::connect(address).await.unwrap().into_std().unwrap();
    let writer = TcpStream::from_std(stream.try_clone().unwrap()).unwrap();
    let reader = Throttled(TcpStream::from_std(stream).unwrap(), Box::pin(sleep(Duration::ZERO)));
    tokio::io::join(reader, writer)
}

pub async fn download_slowly(mut client: Client, stop: impl Future) {
    let body = client.send("/large").await.unwrap().into_body();
    let (body, _) = soon(async { tokio::join!(body.collect(), stop) }).await;
    assert_eq!(body.unwrap().to_bytes().len(), LARGE);
}

pub async fn hear_farewell_while_pinging(address: SocketAddr, stop: impl Future) {
    hear_farewell_over(TcpStream::connect(address).await.unwrap(), stop).await;
}

pub async fn hear_farewell_over(stream: impl AsyncRead + AsyncWrite + Unpin, stop: impl Future) {
    let url = "ws://localhost/farewell";
    let (mut socket, _) = tokio_tungstenite::client_async(url, stream).await.unwrap();
    let hear = async move {
        for _ in 0..16 {
            sleep(Duration::from_millis(100)).await;
            socket.send(Message::Ping(Bytes::new())).await.unwrap();
            assert!(socket.next().await.unwrap().unwrap().is_binary());
        }
        assert!(socket.next().await.unwrap().unwrap().is_close());
    };
    soon(async { tokio::join!(hear, stop) }).await;
}

#[tokio::test]
async fn a_shutdown_waits_until_a_slow_http_2_reader_has_the_whole_response() {
    let Running { app, address, .. } = serve(routes()).await;
    let client = Client::over(throttled(address).await, Version::Http2).await;
    download_slowly(client, async { app.shutdown().await.unwrap() }).await;
}

#[tokio::test]
async fn a_websocket_client_that_pings_gets_the_last_messages_and_the_close() {
    let Running { app, address, .. } = serve(routes()).await;
    hear_farewell_while_pinging(address, async { app.shutdown().await.unwrap() }).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_response_that_waits_in_the_socket_survives_a_long_pause_and_later_input() {
    const LENGTH: usize = 512 << 10;
    let router = Router::new().route("/", get(async || vec![b'x'; LENGTH]));
    let Running { app, address, .. } = serve(router).await;
    let mut client = send_raw(address, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    client.read_u8().await.unwrap();

    app.handle().request_shutdown();
    // Longer than any silence that ends a connection.
    sleep(Duration::from_secs(3)).await;
    client.write_all(b"\r\n").await.unwrap();
    assert!(until_closed(client).await.ends_with(&[b'x'; LENGTH]));
    app.wait().await.unwrap();
}

#[tokio::test]
async fn the_idle_timeout_bounds_silence_in_an_upload_and_not_its_length() {
    let server = Server::new().idle_timeout(Duration::from_secs(1));
    let (received, mut frames) = tokio::sync::mpsc::unbounded_channel();
    let report_frames = map_request(move |request: Request| {
        let received = received.clone();
        let report = move |frame| {
            received.send(()).unwrap();
            frame
        };
        std::future::ready(request.map(|body| Body::new(body.map_frame(report))))
    });
    let router = routes().layer(report_frames);
    let Running { app, address, .. } = serve_with(server, router, |it| it).await;
    let stalled = send_raw(address, STALLED_UPLOAD).await;
    soon(frames.recv()).await;
    let mut slow = send_raw(address, STALLED_UPLOAD).await;
    soon(frames.recv()).await;
    for byte in b"bcde" {
        skip(Duration::from_millis(400)).await;
        slow.write_u8(*byte).await.unwrap();
        soon(frames.recv()).await;
    }
    assert!(until_closed(slow).await.ends_with(b"abcde"));
    assert!(until_closed(stalled).await.starts_with(b"HTTP/1.1 408"));
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_shutdown_gives_a_silent_upload_two_seconds() {
    let Running { app, address, .. } = serve(routes()).await;
    let stalled = send_raw(address, STALLED_UPLOAD).await;
    let began = Instant::now();
    app.shutdown().await.unwrap();
    assert!((2..6).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    assert!(until_closed(stalled).await.starts_with(b"HTTP/1.1 408"));
}

#[tokio::test]
async fn a_client_that_stopped_reading_is_closed_only_to_make_room() {
    let server = Server::new().idle_timeout(Duration::from_millis(200)).max_connections(1);
    let Running { address, app: _app, .. } = serve_with(server, routes(), |it| it).await;
    const REQUEST: &[u8] = b"GET /large HTTP/1.1\r\nHost: a\r\n\r\n";
    let paused = send_raw(address, REQUEST).await;
    sleep(Duration::from_secs(1)).await;
    assert!(until_closed(paused).await.len() > LARGE);

    let mut stalled = send_raw(address, REQUEST).await;
    stalled.read_u8().await.unwrap();
    assert_eq!(client::get(address, "/").await, ok("hello"));
}

#[tokio::test]
async fn an_accepted_connection_probes_for_a_peer_that_has_vanished() {
    let mut listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let _clients = [send_raw(address, b"").await, send_raw(address, b"").await];
    let first = Listener::accept(&mut listener).await.unwrap();
    for (stream, _) in [first, listener.accept_waiting().unwrap()] {
        let socket = socket2::SockRef::from(&stream);
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(60));
    }
}
