//! What a shutdown does to connections in every state.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::stream;
use http_body_util::BodyExt;
use kernel::http::Server;
use kernel::{Cause, Stage};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::{self, Client, VERSIONS, Version, ok, send_raw, until_closed, until_refused};
use crate::fixture::{Running, log, serve, serve_with, short_deadline, soon};

const LARGE: usize = 24 << 20;
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

fn routes() -> Router {
    Router::new()
        .route("/", get(async || "hello"))
        .route("/large", get(async || vec![b'x'; LARGE]))
        .route("/slow", get(slow))
        .route("/stuck", get(stuck))
        .route("/endless", get(endless))
}

async fn slow() -> &'static str {
    log().push("entered");
    log().seen("released").await;
    log().push("answered");
    "at last"
}

async fn stuck() {
    let _guard = log().on_drop("handler dropped");
    log().push("entered");
    pending().await
}

async fn endless() -> Body {
    Body::from_stream(stream::unfold(log().on_drop("stream dropped"), async |guard| {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Some((Ok::<_, Infallible>("tick"), guard))
    }))
}

#[tokio::test]
async fn a_request_in_flight_is_answered_after_the_port_closes_and_before_storage_does() {
    for version in VERSIONS {
        let Running { app, address, log } = serve(routes()).await;
        let mut client = Client::connect(address, version).await;
        let answer = tokio::spawn(async move { client.get("/slow").await });
        log.seen("entered").await;

        app.handle().request_shutdown();
        until_refused(address).await;
        // Longer than a connection without work is allowed to linger.
        crate::fixture::skip(Duration::from_secs(1)).await;
        log.push("released");

        assert_eq!(answer.await.unwrap().unwrap(), ok("at last"));
        app.wait().await.unwrap();
        assert_eq!(log.entries(), ["entered", "released", "answered", "storage closed"]);
    }
}

#[tokio::test]
async fn a_stuck_handler_is_dropped_at_the_deadline_and_its_connection_is_named() {
    for version in VERSIONS {
        let Running { app, address, log } =
            serve_with(Server::new(), routes(), short_deadline).await;
        let mut client = Client::connect(address, version).await;
        let answer = tokio::spawn(async move { client.get("/stuck").await });
        log.seen("entered").await;

        let error = app.shutdown().await.unwrap_err();
        assert_eq!(log.entries(), ["entered", "handler dropped", "storage closed"]);
        let [failure] = error.failures() else { panic!("{error}") };
        assert_eq!((failure.subsystem(), failure.stage()), ("Api", Stage::Drain));
        assert!(matches!(failure.cause(), Cause::Timeout(_)));
        assert!(error.to_string().contains("connection 127.0.0.1:"), "{error}");
        answer.await.unwrap().unwrap_err();
    }
}

#[tokio::test]
async fn an_endless_stream_is_dropped_at_the_deadline() {
    for version in VERSIONS {
        let Running { app, address, log } =
            serve_with(Server::new(), routes(), short_deadline).await;
        let mut client = Client::connect(address, version).await;
        let mut body = client.send("/endless").await.unwrap().into_body();
        body.frame().await.unwrap().unwrap();

        let error = app.shutdown().await.unwrap_err();
        assert_eq!(error.failures()[0].stage(), Stage::Drain);
        assert_eq!(log.entries(), ["stream dropped", "storage closed"]);
        soon(body.collect()).await.unwrap_err();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_drain_timeout_cancels_stragglers_without_failing_the_shutdown() {
    for version in VERSIONS {
        let server = Server::new().drain_timeout(Duration::from_millis(50));
        let Running { app, address, log } = serve_with(server, routes(), |builder| builder).await;
        let mut client = Client::connect(address, version).await;
        let answer = tokio::spawn(async move { client.get("/stuck").await });
        log.seen("entered").await;

        app.shutdown().await.unwrap();
        assert_eq!(log.entries(), ["entered", "handler dropped", "storage closed"]);
        answer.await.unwrap().unwrap_err();
    }
}

/// Over HTTP/1.0, an orderly close would say that the body is whole.
#[tokio::test]
async fn a_body_that_ends_with_its_connection_is_reset_when_it_is_cancelled() {
    let server = Server::new().drain_timeout(Duration::from_millis(50));
    let Running { app, address, .. } = serve_with(server, routes(), |builder| builder).await;
    let mut client = send_raw(address, b"GET /endless HTTP/1.0\r\n\r\n").await;
    client.read_u8().await.unwrap();

    app.shutdown().await.unwrap();
    let error = soon(client.read_to_end(&mut Vec::new())).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
}

// In the next tests, a drain that reached its deadline would make `shutdown` fail.

#[tokio::test]
async fn an_idle_keep_alive_does_not_hold_up_the_drain() {
    for version in VERSIONS {
        let Running { app, address, .. } = serve(routes()).await;
        let mut client = Client::connect(address, version).await;
        assert_eq!(client.get("/").await.unwrap(), ok("hello"));

        app.shutdown().await.unwrap();
        client.get("/").await.unwrap_err();
    }
}

#[tokio::test]
async fn peers_that_went_quiet_before_a_whole_request_do_not_hold_up_the_drain() {
    let settings = [PREFACE, &[0, 0, 0, 4, 0, 0, 0, 0, 0]].concat();
    let half_a_headers_frame = [&settings[..], &[0, 0, 20, 1, 4, 0, 0, 0, 1, 0x82]].concat();
    let openings: [&[u8]; 6] = [
        b"",
        b"GET / HTTP/1.1\r\nHost: loc",
        &PREFACE[..10],
        PREFACE,
        &settings,
        &half_a_headers_frame,
    ];
    let Running { app, address, .. } = serve(routes()).await;
    let mut peers = Vec::new();
    for opening in openings {
        peers.push(send_raw(address, opening).await);
    }
    // Connections are accepted in order, so the server has all the others by now.
    assert_eq!(client::get(address, "/").await, ok("hello"));

    app.shutdown().await.unwrap();
    for peer in peers {
        until_closed(peer).await;
    }
}

#[tokio::test]
async fn half_of_a_second_request_does_not_hold_up_the_drain() {
    let Running { app, address, .. } = serve(routes()).await;
    let mut peer = send_raw(address, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    peer.read_u8().await.unwrap();
    peer.write_all(b"GET / HTTP/1.1\r\nHo").await.unwrap();
    assert_eq!(client::get(address, "/").await, ok("hello"));

    app.shutdown().await.unwrap();
    assert!(until_closed(peer).await.ends_with(b"hello"));
}

#[tokio::test]
async fn a_slow_reader_gets_the_whole_of_a_response_whose_handler_has_ended() {
    for version in VERSIONS {
        let Running { app, address, .. } = serve(routes()).await;
        let mut client = Client::connect(address, version).await;
        let body = client.send("/large").await.unwrap().into_body();

        app.handle().request_shutdown();
        // Longer than a connection without work is allowed to linger.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        assert_eq!(soon(body.collect()).await.unwrap().to_bytes().len(), LARGE, "{version:?}");
        app.wait().await.unwrap();
    }
}

#[tokio::test]
async fn the_drain_delay_reports_not_ready_while_new_connections_are_still_served() {
    let Running { app, address, .. } = crate::fixture::start(
        |cx, listener| {
            kernel::http::serve(cx, listener, routes().merge(kernel::http::probes(cx.handle())));
        },
        |builder| builder.drain_delay(Duration::from_secs(3)),
    )
    .await;
    assert_eq!(client::get(address, "/readyz").await.0, 200);

    app.handle().request_shutdown();
    crate::fixture::health_when(&app.handle(), |health| !health.is_ready()).await;
    let mut client = Client::connect(address, Version::Http1).await;
    assert_eq!(client.get("/readyz").await.unwrap().0, 503);
    assert_eq!(client.get("/livez").await.unwrap().0, 200);
    assert_eq!(client.get("/").await.unwrap(), ok("hello"));
    app.wait().await.unwrap();
}
