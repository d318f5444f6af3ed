//! Streams hold up neither a shutdown nor a restart. All other bodies are finished, and one that
//! is cut never passes for whole.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::response::Sse;
use axum::response::sse::Event;
use axum::routing::{any, get, post};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::BodyExt;
use kernel::http::websocket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Running, Shop, blog_routes, log, site};
use crate::client::{Client, VERSIONS, Version, ok, send_raw, until_closed};
use crate::fixture::{skip, soon};
use crate::frames::{Frames, MEDIUM};

pub const EVENTS: [(http::HeaderName, &str); 1] = [(CONTENT_TYPE, "text/event-stream")];

/// Gives `items`, and then nothing for ever. It holds the shop.
fn endless<T>(
    shop: Arc<Shop>,
    items: impl Iterator<Item = T>,
) -> impl Stream<Item = Result<T, Infallible>> {
    stream::iter(items).chain(stream::pending()).map(move |item| {
        let _held = &shop;
        Ok(item)
    })
}

/// Three chunks, with pauses.
fn trickle() -> Body {
    Body::from_stream(stream::iter(["a", "b", "c"]).then(async |chunk| {
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok::<_, Infallible>(chunk)
    }))
}

fn streams(shop: Arc<Shop>) -> Router {
    type Of = State<Arc<Shop>>;
    let events = async |State(shop): Of| {
        Sse::new(endless(shop, [Event::default().data("first")].into_iter()))
    };
    let download = async |State(shop): Of| Body::from_stream(endless(shop, ["a"].into_iter()));
    let proxied = async |State(shop): Of| {
        let mut response = http::Response::new(Body::from_stream(endless(shop, ["a"].into_iter())));
        *response.version_mut() = http::Version::HTTP_10;
        response
    };
    let flood = async |State(shop): Of| {
        (EVENTS, Body::from_stream(endless(shop, std::iter::repeat(Bytes::from(vec![0; 1 << 16])))))
    };
    let upload = async |State(shop): Of, body: Body| {
        log().push("uploading");
        let received = body.collect().await.unwrap().to_bytes();
        format!("shop {} got {}", shop.generation, received.len())
    };
    let upload_elsewhere = async |body: Body| {
        let log = log();
        tokio::spawn(async move {
            log.push("uploading");
            log.push(if body.collect().await.is_ok() { "looks whole" } else { "broke off" });
            log.push("upload ended");
        });
        std::future::pending::<()>().await;
    };
    let chat = async |State(shop): Of, upgrade: WebSocketUpgrade| {
        websocket(upgrade, async move |mut socket, stopping| {
            socket.send(Message::text("/lobby")).await?;
            stopping.requested().await;
            socket.send(Message::text(format!("goodbye from shop {}", shop.generation))).await?;
            std::future::pending().await
        })
    };
    Router::new()
        .route("/events", get(events))
        .route("/download", get(download))
        .route("/proxied", get(proxied))
        .route("/flood", get(flood))
        .route("/upload", post(upload))
        .route("/elsewhere", post(upload_elsewhere))
        .route("/lobby", any(chat))
        .route("/trickle", get(async || trickle()))
        .route("/progress", get(async || (EVENTS, trickle())))
        .route("/file", get(async || ([(CONTENT_LENGTH, "3")], trickle())))
        .with_state(shop)
}

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Shutdown,
    Restart,
}

impl Running {
    async fn stop_shop(&self, how: Stop) {
        match how {
            Stop::Shutdown => self.shut_down_promptly().await,
            Stop::Restart => self.restart_shop().await,
        }
        assert!(self.log.entries().contains(&"shop closed"), "{how:?}");
    }
}

/// Runs `case` for each way to stop and each version of HTTP, at once.
async fn in_every_case(case: impl AsyncFn(Running, Client, Stop)) {
    let cases = VERSIONS.into_iter().flat_map(|v| [(v, Stop::Shutdown), (v, Stop::Restart)]);
    let run = async |(version, how)| {
        let running = site(streams, blog_routes).boot().await;
        let client = Client::connect(running.address, version).await;
        case(running, client, how).await;
    };
    futures_util::future::join_all(cases.map(run)).await;
}

#[tokio::test]
async fn a_stream_ends_with_an_error_so_that_it_is_not_taken_for_whole() {
    in_every_case(async |running, mut client, how| {
        let events = client.send("/events").await.unwrap().into_body();
        running.stop_shop(how).await;
        soon(events.collect()).await.unwrap_err();
    })
    .await;
}

#[tokio::test]
async fn a_download_that_outlasts_the_drain_timeout_ends_with_an_error() {
    for (version, path) in VERSIONS.map(|it| [(it, "/download"), (it, "/proxied")]).concat() {
        for how in [Stop::Shutdown, Stop::Restart] {
            let running = site(streams, blog_routes).set("http.drain_timeout", "50ms").boot().await;
            let mut client = Client::connect(running.address, version).await;
            let download = client.send(path).await.unwrap().into_body();
            running.stop_shop(how).await;
            soon(download.collect()).await.unwrap_err();
        }
    }
}

/// Over HTTP/1.0, as from many a proxy, an orderly close is all that marks the end of a body.
#[tokio::test]
async fn a_body_that_ends_with_its_connection_is_reset_only_if_it_is_cut() {
    let cut = Err(ErrorKind::ConnectionReset);
    let cases = [("/events", "1m", cut), ("/download", "50ms", cut), ("/trickle", "1m", Ok(()))];
    for how in [Stop::Shutdown, Stop::Restart] {
        for (path, limit, end) in cases {
            let running = site(streams, blog_routes).set("http.drain_timeout", limit).boot().await;
            let request = format!("GET {path} HTTP/1.0\r\n\r\n");
            let mut client = send_raw(running.address, request.as_bytes()).await;
            client.read_u8().await.unwrap();
            running.stop_shop(how).await;
            let rest = soon(client.read_to_end(&mut Vec::new())).await;
            assert_eq!(rest.map(drop).map_err(|error| error.kind()), end, "{how:?} {path}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_body_that_blocks_its_thread_keeps_no_other_stream_open() {
    let release = Arc::new(Barrier::new(2));
    let barrier = release.clone();
    let shop = move |shop| {
        let barrier = barrier.clone();
        let blocks = async move || {
            let block = async move {
                log().push("blocking");
                barrier.wait();
                Ok::<_, Infallible>("late")
            };
            (EVENTS, Body::from_stream(stream::once(block)))
        };
        streams(shop).route("/blocks", get(blocks))
    };
    let running = site(shop, blog_routes).boot().await;
    let _blocked = send_raw(running.address, b"GET /blocks HTTP/1.1\r\nHost: a\r\n\r\n").await;
    running.log.seen("blocking").await;
    // The blocked worker may have been the one that watched the sockets and timers.
    tokio::spawn(async {}).await.unwrap();
    let mut client = Client::connect(running.address, Version::Http1).await;
    let events = client.send("/events").await.unwrap().into_body();

    let restart = tokio::spawn(running.restart_shop());
    let ended = tokio::time::timeout(Duration::from_secs(5), events.collect()).await;
    release.wait();
    ended.expect("the other stream is still open").unwrap_err();
    restart.await.unwrap();
}

#[tokio::test]
async fn a_client_that_has_stopped_reading_holds_up_nothing() {
    in_every_case(async |running, mut client, how| {
        let _unread = client.send("/flood").await.unwrap();
        running.stop_shop(how).await;
        running.shut_down_promptly().await;
    })
    .await;
}

#[tokio::test]
async fn a_slow_reader_gets_a_whole_answer_on_a_connection_that_also_had_a_stream() {
    const LENGTH: usize = 8 << 20;
    let blog = || blog_routes().route("/large", get(async || vec![0u8; LENGTH]));
    let running = site(streams, blog).boot().await;
    let mut client = Client::connect(running.address, Version::Http2).await;
    let _unread = client.send("/flood").await.unwrap();
    let large = client.send("/large").await.unwrap().into_body();
    let read_late = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        large.collect().await.unwrap().to_bytes().len()
    };
    let (stopped, length) = soon(async { tokio::join!(running.app.shutdown(), read_late) }).await;
    stopped.unwrap();
    assert_eq!(length, LENGTH);
}

#[tokio::test]
async fn a_cut_stream_that_nobody_reads_takes_no_other_answer_on_its_connection_with_it() {
    let blog = || blog_routes().route("/medium", get(async || "x".repeat(MEDIUM)));
    let running = site(streams, blog).boot().await;
    let mut client = Frames::connect(running.address).await;
    client.get(1, "/flood").await;
    running.restart_shop().await;
    client.get(3, "/medium").await;
    let (stopped, length) = tokio::join!(running.app.shutdown(), client.read_slowly(3));
    stopped.unwrap();
    assert_eq!(length, MEDIUM);
}

#[tokio::test]
async fn a_download_is_sent_in_full_whether_or_not_its_length_is_known() {
    for path in ["/file", "/trickle"] {
        in_every_case(async |running, mut client, how| {
            let file = client.send(path).await.unwrap().into_body();
            running.stop_shop(how).await;
            assert_eq!(soon(file.collect()).await.unwrap().to_bytes(), "abc");
        })
        .await;
    }
}

#[tokio::test]
async fn a_restart_leaves_the_streams_of_other_contributors_alone() {
    let blog = || blog_routes().route("/feed", get(async || (EVENTS, trickle())));
    let running = site(streams, blog).boot().await;
    let mut client = Client::connect(running.address, Version::Http2).await;
    let _events = client.send("/events").await.unwrap();
    let feed = client.send("/feed").await.unwrap().into_body();
    running.restart_shop().await;
    assert_eq!(soon(feed.collect()).await.unwrap().to_bytes(), "abc");
    assert_eq!(client.get("/blog").await.unwrap(), ok("blog"));
}

const GRPC: &str = "application/grpc";
const LAST_CHUNKS: &[u8] = b"1\r\nb\r\n0\r\n\r\n";

impl Running {
    async fn begin_upload(&self, path: &str, content_type: &str) -> TcpStream {
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\
             Content-Type: {content_type}\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
        );
        let upload = send_raw(self.address, request.as_bytes()).await;
        self.log.seen("uploading").await;
        upload
    }
}

#[tokio::test]
async fn a_chunked_upload_is_received_in_full() {
    for how in [Stop::Shutdown, Stop::Restart] {
        let running = site(streams, blog_routes).boot().await;
        let mut upload = running.begin_upload("/upload", "text/csv").await;
        let finish = async {
            // Longer than a stream may be silent.
            skip(Duration::from_millis(1400)).await;
            upload.write_all(LAST_CHUNKS).await.unwrap();
            String::from_utf8(until_closed(upload).await).unwrap()
        };
        let ((), answer) = tokio::join!(running.stop_shop(how), finish);
        assert!(answer.ends_with("shop 1 got 2"), "{how:?}: {answer}");
    }
}

#[tokio::test]
async fn a_grpc_stream_from_the_client_is_answered_as_unavailable() {
    for how in [Stop::Shutdown, Stop::Restart] {
        let running = site(streams, blog_routes).boot().await;
        let upload = running.begin_upload("/upload", GRPC).await;
        running.stop_shop(how).await;
        let answer = String::from_utf8(until_closed(upload).await).unwrap();
        assert!(answer.contains("grpc-status: 14"), "{how:?}: {answer}");
    }
}

#[tokio::test]
async fn an_upload_that_is_cut_fails_for_a_reader_that_outlives_the_handler() {
    for how in [Stop::Shutdown, Stop::Restart] {
        for content_type in [GRPC, "text/csv"] {
            let running = site(streams, blog_routes).set("http.drain_timeout", "500ms");
            let running = running.boot().await;
            let _upload = running.begin_upload("/elsewhere", content_type).await;
            running.stop_shop(how).await;
            running.log.seen("upload ended").await;
            assert!(running.log.entries().contains(&"broke off"), "{how:?} {content_type}");
        }
    }
}

#[tokio::test]
async fn a_websocket_session_is_asked_to_end_and_then_dropped() {
    for how in [Stop::Shutdown, Stop::Restart] {
        let running = site(streams, blog_routes).boot().await;
        let mut socket = crate::websocket::join(running.address).await.unwrap();
        let mut next = async || soon(socket.next()).await.unwrap().map(|text| text.to_string());
        running.stop_shop(how).await;
        assert_eq!(next().await.unwrap(), "goodbye from shop 1");
        next().await.unwrap_err();
    }
}
