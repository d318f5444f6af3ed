//! The cap on connections.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use kernel::http::Server;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::client::{self, Client, VERSIONS, Version, ok, send_raw, until_closed};
use crate::fixture::{Running, log, serve_with, skip, soon};
use crate::frames::{Frames, MEDIUM};

async fn capped_at(cap: usize) -> Running {
    let slow = async || {
        log().push("entered");
        log().seen("released").await;
        "at last"
    };
    let router = Router::new().route("/", get(async || "hello")).route("/slow", get(slow));
    serve_with(Server::new().max_connections(cap), router, |builder| builder).await
}

#[tokio::test]
async fn every_kind_of_idle_connection_makes_room_for_a_new_one() {
    let Running { app, address, .. } = capped_at(1).await;
    let openings: [&[u8]; 4] = [
        b"",
        b"GET / HTTP/1.1\r\nHo",
        b"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0",
    ];
    for opening in openings {
        let idle = send_raw(address, opening).await;
        assert_eq!(client::get(address, "/").await, ok("hello"));
        until_closed(idle).await;
    }
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_busy_connection_is_never_evicted_and_the_new_one_waits() {
    for version in VERSIONS {
        let Running { app, address, log } = capped_at(1).await;
        let mut busy = Client::connect(address, version).await;
        let slow = tokio::spawn(async move { (busy.get("/slow").await.unwrap(), busy) });
        log.seen("entered").await;

        let waiting = tokio::spawn(client::get(address, "/"));
        // Several times as long as an idle connection is spared.
        skip(Duration::from_millis(500)).await;
        assert!(!waiting.is_finished());

        log.push("released");
        let (answer, _kept_alive) = slow.await.unwrap();
        assert_eq!(answer, ok("at last"));
        assert_eq!(waiting.await.unwrap(), ok("hello"));
        app.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn only_as_many_are_evicted_as_there_are_newcomers() {
    let Running { app, address, .. } = capped_at(4).await;
    let mut clients = Vec::new();
    for _ in 0..5 {
        let mut client = Client::connect(address, Version::Http1).await;
        assert_eq!(client.get("/").await.unwrap(), ok("hello"));
        clients.push(client);
    }
    let mut still_open = 0;
    for client in &mut clients {
        still_open += usize::from(client.get("/").await.is_ok());
    }
    assert_eq!(still_open, 4);
    app.shutdown().await.unwrap();
}

#[test]
#[should_panic = "a server must allow at least one connection"]
fn a_cap_of_zero_is_refused() {
    let _ = Server::new().max_connections(0);
}

#[tokio::test]
async fn a_client_that_is_never_idle_takes_turns_with_a_newcomer_and_loses_no_request() {
    for version in VERSIONS {
        let Running { app, address, .. } = capped_at(1).await;
        let mut busy = Client::connect(address, version).await;
        let keep_asking = async move {
            loop {
                match busy.get("/").await {
                    Ok(answer) => assert_eq!(answer, ok("hello")),
                    Err(error) => return error,
                }
            }
        };
        let (end, newcomer) =
            soon(async { tokio::join!(keep_asking, client::get(address, "/")) }).await;
        assert_eq!(newcomer, ok("hello"));
        // The client was told, and so held its next request back.
        assert!(
            end.is_closed() || end.is_canceled() || format!("{end:?}").contains("GoAway"),
            "{end:?}"
        );
        app.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn a_shutdown_at_the_cap_closes_the_port_first_and_answers_all_who_waited() {
    let Running { app, address, log } = capped_at(4).await;
    let mut clients = Vec::new();
    for _ in 0..12 {
        clients.push(send_raw(address, b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n").await);
    }
    log.seen("entered").await;

    app.handle().request_shutdown();
    client::until_refused(address).await;
    log.push("released");
    for client in clients {
        assert!(until_closed(client).await.ends_with(b"at last"));
    }
    app.wait().await.unwrap();
}

#[tokio::test]
async fn a_shutdown_at_the_cap_is_quick_and_answers_every_request_of_clients_that_reconnect() {
    let work = async || tokio::time::sleep(Duration::from_millis(20)).await;
    let (server, router) = (Server::new().max_connections(4), Router::new().route("/", get(work)));
    let Running { app, address, .. } = serve_with(server, router, |builder| builder).await;
    let answers = watch::Sender::new([0; 12]);
    let keep_asking = async |client: usize| loop {
        let stream = match TcpStream::connect(address).await {
            Ok(stream) => stream,
            Err(error) => return assert_eq!(error.kind(), ErrorKind::ConnectionRefused),
        };
        let mut connection = Client::over(stream, Version::Http1).await;
        let mut is_last = false;
        while !is_last {
            let response = connection.send("/").await.unwrap();
            assert_eq!(response.status(), 200);
            is_last = response.headers().contains_key("connection");
            response.collect().await.unwrap();
            answers.send_modify(|answers| answers[client] += 1);
        }
    };
    let stop = async {
        answers.subscribe().wait_for(|answers| answers.iter().all(|&it| it >= 3)).await.unwrap();
        let began = Instant::now();
        app.shutdown().await.unwrap();
        assert!(began.elapsed() < Duration::from_secs(3), "{:?}", began.elapsed());
    };
    soon(async { tokio::join!(join_all((0..12).map(&keep_asking)), stop) }).await;
}

#[tokio::test]
async fn an_http_2_client_that_is_still_reading_its_answer_is_not_taken_for_idle() {
    let router = Router::new().route("/", get(async || "x".repeat(MEDIUM)));
    let server = Server::new().max_connections(1);
    let Running { app, address, .. } = serve_with(server, router, |builder| builder).await;
    let mut slow = Frames::connect(address).await;
    slow.get(1, "/").await;
    let (length, newcomer) = tokio::join!(slow.read_slowly(1), client::get(address, "/"));
    assert_eq!((length, newcomer.0), (MEDIUM, 200));

    let mut idle = Client::connect(address, Version::Http2).await;
    idle.get("/").await.unwrap();
    assert_eq!(client::get(address, "/").await.0, 200);
    app.shutdown().await.unwrap();
}
