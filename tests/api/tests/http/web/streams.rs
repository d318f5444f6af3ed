//! Bodies with no end must hold up neither a shutdown nor a restart.

use std::convert::Infallible;
use std::sync::Arc;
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
use http::header::CONTENT_LENGTH;
use http_body_util::BodyExt;
use kernel::http::websocket;

use super::{Running, Shop, blog_routes, log, site};
use crate::client::{Client, VERSIONS, Version, ok, send_raw, until_closed};
use crate::fixture::soon;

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

/// Three chunks, over longer than a stream is given by default.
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
    let flood = async |State(shop): Of| {
        Body::from_stream(endless(shop, std::iter::repeat(Bytes::from(vec![0; 1 << 16]))))
    };
    let upload = async |State(shop): Of, body: Body| {
        log().push("uploading");
        let _ = body.collect().await;
        drop(shop);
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
        .route("/flood", get(flood))
        .route("/upload", post(upload))
        .route("/lobby", any(chat))
        .route("/trickle", get(async || trickle()))
        .route("/file", get(async || ([(CONTENT_LENGTH, "3")], trickle())))
        .with_state(shop)
}

#[derive(Clone, Copy, Debug)]
enum Stop {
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
async fn server_sent_events_end_cleanly() {
    in_every_case(async |running, mut client, how| {
        let events = client.send("/events").await.unwrap().into_body();
        running.stop_shop(how).await;
        assert_eq!(soon(events.collect()).await.unwrap().to_bytes(), "data: first\n\n");
    })
    .await;
}

#[tokio::test]
async fn any_other_stream_ends_with_an_error_so_that_it_is_not_taken_for_whole() {
    in_every_case(async |running, mut client, how| {
        let download = client.send("/download").await.unwrap().into_body();
        running.stop_shop(how).await;
        soon(download.collect()).await.unwrap_err();
    })
    .await;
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
async fn a_body_of_known_length_is_sent_in_full() {
    in_every_case(async |running, mut client, how| {
        let file = client.send("/file").await.unwrap().into_body();
        running.stop_shop(how).await;
        assert_eq!(soon(file.collect()).await.unwrap().to_bytes(), "abc");
    })
    .await;
}

#[tokio::test]
async fn a_stream_that_ends_within_the_stream_timeout_is_sent_in_full() {
    let running = site(streams, blog_routes).set("http.stream_timeout", "1m").boot().await;
    let mut client = Client::connect(running.address, Version::Http1).await;
    let body = client.send("/trickle").await.unwrap().into_body();
    running.shut_down_promptly().await;
    assert_eq!(soon(body.collect()).await.unwrap().to_bytes(), "abc");
}

#[tokio::test]
async fn a_restart_leaves_the_streams_of_other_contributors_alone() {
    let blog = || blog_routes().route("/feed", get(async || trickle()));
    let running = site(streams, blog).boot().await;
    let mut client = Client::connect(running.address, Version::Http2).await;
    let _events = client.send("/events").await.unwrap();
    let feed = client.send("/feed").await.unwrap().into_body();
    running.restart_shop().await;
    assert_eq!(soon(feed.collect()).await.unwrap().to_bytes(), "abc");
    assert_eq!(client.get("/blog").await.unwrap(), ok("blog"));
}

#[tokio::test]
async fn an_upload_with_no_end_is_answered_as_unavailable() {
    for how in [Stop::Shutdown, Stop::Restart] {
        let running = site(streams, blog_routes).boot().await;
        let head = "POST /upload HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
        let upload = send_raw(running.address, format!("{head}1\r\na\r\n").as_bytes()).await;
        running.log.seen("uploading").await;
        running.stop_shop(how).await;
        assert!(until_closed(upload).await.starts_with(b"HTTP/1.1 503"), "{how:?}");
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
