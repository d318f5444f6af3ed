//! What becomes of a handler whose client has left.

use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use axum::routing::{any, post};
use axum::{Router, middleware};
use http::{Method, Request};
use kernel::http::{Server, cancel_on_disconnect};
use tokio::net::TcpStream;

use crate::client::{self, Client, VERSIONS, Version, ok, send_raw, until_closed};
use crate::fixture::{Log, Running, log, serve, serve_with, skip};

/// The second step is a fork, which must survive too.
pub async fn two_steps(log: Log) {
    let _guard = log.on_drop("handler ended");
    let second = async move {
        log.push("debited");
        log.seen("released").await;
        log.push("credited");
        Ok(())
    };
    let steps = kernel::scope(async |scope| {
        scope.fork(second).await;
        Ok(())
    });
    steps.await.unwrap();
}

fn routes() -> Router {
    let search = post(async || two_steps(log()).await);
    Router::new()
        .route("/transfer", any(async || two_steps(log()).await))
        .route("/search", search.layer(middleware::from_fn(cancel_on_disconnect)))
        .route("/", any(async || "hello"))
}

pub fn request(method: Method, path: &str) -> http::request::Builder {
    Request::builder().method(method).uri(format!("http://localhost{path}"))
}

/// Drops the request between the two steps.
async fn send_and_cancel(mut client: Client, request: http::request::Builder, log: &Log) {
    tokio::select! {
        answer = client.request(request) => panic!("{answer:?}"),
        () = log.seen("debited") => {}
    }
}

/// Leaves between the two steps. The server has noticed once it closes its own side.
pub async fn send_and_leave(
    address: SocketAddr,
    version: Version,
    request: http::request::Builder,
    log: &Log,
) {
    let stream = TcpStream::connect(address).await.unwrap().into_std().unwrap();
    let io = TcpStream::from_std(stream.try_clone().unwrap()).unwrap();
    send_and_cancel(Client::over(io, version).await, request, log).await;
    stream.shutdown(Shutdown::Write).unwrap();
    until_closed(TcpStream::from_std(stream).unwrap()).await;
}

#[tokio::test]
async fn a_handler_that_changes_things_runs_to_its_end_and_a_shutdown_waits_for_it() {
    for version in VERSIONS {
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let Running { app, address, log } = serve(routes()).await;
            send_and_leave(address, version, request(method, "/transfer"), &log).await;

            app.handle().request_shutdown();
            client::until_refused(address).await;
            log.push("released");
            app.wait().await.unwrap();
            let expected = ["debited", "released", "credited", "handler ended", "storage closed"];
            assert_eq!(log.entries(), expected);
        }
    }
}

#[tokio::test]
async fn a_get_a_grpc_call_and_a_route_that_opts_out_are_dropped() {
    for version in VERSIONS {
        for request in [
            request(Method::GET, "/transfer"),
            request(Method::POST, "/transfer").header("content-type", "application/grpc"),
            request(Method::POST, "/search"),
        ] {
            let Running { app, address, log } = serve(routes()).await;
            send_and_leave(address, version, request, &log).await;
            app.shutdown().await.unwrap();
            assert_eq!(log.entries(), ["debited", "handler ended", "storage closed"]);
        }
    }
}

#[tokio::test]
async fn it_keeps_its_place_under_the_cap() {
    for version in VERSIONS {
        let server = Server::new().max_connections(1);
        let Running { address, log, app: _app } = serve_with(server, routes(), |it| it).await;
        send_and_leave(address, version, request(Method::POST, "/transfer"), &log).await;

        let waiting = tokio::spawn(client::get(address, "/"));
        skip(Duration::from_millis(500)).await;
        assert!(!waiting.is_finished());
        log.push("released");
        assert_eq!(waiting.await.unwrap(), ok("hello"));
    }
}

#[tokio::test]
async fn one_connection_cannot_pile_up_handlers_by_cancelling_its_requests() {
    let server = Server::new().max_concurrent_streams(1);
    let Running { app, address, log } = serve_with(server, routes(), |it| it).await;
    let mut client = Client::connect(address, Version::Http2).await;
    let Client::Http2(sender) = &client else { unreachable!() };
    send_and_cancel(Client::Http2(sender.clone()), request(Method::POST, "/transfer"), &log).await;
    // This request follows the reset, so any answer shows that the server has seen that.
    client.get("/").await.unwrap();

    assert_eq!(client.request(request(Method::POST, "/")).await.unwrap().status(), 429);
    log.push("released");
    log.seen("handler ended").await;
    assert_eq!(client.request(request(Method::POST, "/")).await.unwrap().status(), 200);
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn an_upload_that_its_client_broke_off_does_not_pass_for_whole() {
    let upload = async |body: axum::body::Body| {
        log().push("uploading");
        let whole = axum::body::to_bytes(body, 1024).await;
        log().push(if whole.is_ok() { "looks whole" } else { "broke off" });
    };
    let chunked = b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n";
    // The preface, SETTINGS, the HEADERS of `POST /`, and DATA.
    let http_2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\
        \0\0\x06\x01\x04\0\0\0\x01\x83\x86\x84\x01\x01a\0\0\x01\0\0\0\0\0\x01a";
    let reset = |reason: u8| vec![0, 0, 4, 3, 0, 0, 0, 0, 1, 0, 0, 0, reason];
    let (no_error, cancel) = (reset(0), reset(8));
    let cases: [(&[u8], &[u8]); 4] =
        [(chunked, b""), (http_2, b""), (http_2, &no_error), (http_2, &cancel)];
    for (beginning, end) in cases {
        let Running { app, address, log } = serve(Router::new().route("/", post(upload))).await;
        let mut client = send_raw(address, beginning).await;
        log.seen("uploading").await;
        tokio::io::AsyncWriteExt::write_all(&mut client, end).await.unwrap();
        tokio::io::AsyncWriteExt::shutdown(&mut client).await.unwrap();
        app.shutdown().await.unwrap();
        assert_eq!(log.entries(), ["uploading", "broke off", "storage closed"], "{end:?}");
    }
}
