//! WebSocket sessions as tasks of the subsystem.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::ws::{self, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::any;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use kernel::http::{ContextLayer, Server, websocket};
use kernel::{Context, Stage};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

use crate::client::{Client, Version};
use crate::fixture::{Running, log, serve, serve_with, short_deadline, soon, start};

struct Room(String);
impl Context for Room {}

async fn chat(upgrade: WebSocketUpgrade) -> Response {
    websocket(upgrade, async |mut socket, stopping| {
        let _guard = log().on_drop("session ended");
        socket.send(ws::Message::text(Room::current().0.clone())).await?;
        tokio::select! {
            () = stopping.requested() => Ok(socket.send(ws::Message::text("goodbye")).await?),
            Some(Ok(order)) = socket.recv() => match order.to_text()? {
                "panic" => panic!("a bug in a session"),
                "hang" => {
                    log().push("hanging");
                    std::future::pending().await
                }
                other => anyhow::bail!("unknown order {other}"),
            },
        }
    })
}

fn routes() -> Router {
    let room = ContextLayer::per_request(|request| Some(Room(request.uri.path().to_owned())));
    Router::new().route("/lobby", any(chat)).layer(room)
}

pub async fn join(address: SocketAddr) -> Result<WebSocketStream<TcpStream>, Error> {
    let stream = TcpStream::connect(address).await?;
    let (mut socket, _) = client_async("ws://localhost/lobby", stream).await?;
    assert_eq!(soon(socket.next()).await.unwrap()?, Message::text("/lobby"));
    Ok(socket)
}

#[tokio::test]
async fn a_session_sees_the_requests_contexts_and_says_goodbye_before_storage_closes() {
    let Running { app, address, log } = serve(routes()).await;
    let mut socket = join(address).await.unwrap();
    app.shutdown().await.unwrap();
    assert_eq!(log.entries(), ["session ended", "storage closed"]);
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("goodbye"));
}

#[tokio::test]
async fn a_session_over_http_2_is_owned_as_well() {
    let Running { app, address, log } = serve(routes()).await;
    let mut client = Client::connect(address, Version::Http2).await;
    // The server's settings, which allow the extended CONNECT, arrive before this answer.
    assert_eq!(client.get("/").await.unwrap().0, 404);
    let Client::Http2(mut sender) = client else { unreachable!() };
    let request = http::Request::connect("http://localhost/lobby")
        .extension(hyper::ext::Protocol::from_static("websocket"))
        .header("sec-websocket-version", "13")
        .body(Empty::<Bytes>::new());
    let response = sender.send_request(request.unwrap()).await.unwrap();
    let io = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    let mut socket = WebSocketStream::from_raw_socket(io, Role::Client, None).await;
    assert_eq!(soon(socket.next()).await.unwrap().unwrap(), Message::text("/lobby"));

    app.shutdown().await.unwrap();
    assert_eq!(log.entries(), ["session ended", "storage closed"]);
}

#[tokio::test]
async fn a_session_that_ignores_the_signal_is_dropped_at_the_deadline() {
    let Running { app, address, log } = serve_with(Server::new(), routes(), short_deadline).await;
    let mut socket = join(address).await.unwrap();
    socket.send(Message::text("hang")).await.unwrap();
    log.seen("hanging").await;

    let error = app.shutdown().await.unwrap_err();
    assert_eq!(error.failures()[0].stage(), Stage::Drain);
    assert!(error.to_string().contains("websocket"), "{error}");
    assert_eq!(log.entries(), ["hanging", "session ended", "storage closed"]);
    soon(socket.next()).await.unwrap().unwrap_err();
}

#[tokio::test]
async fn an_error_or_a_panic_in_a_session_is_not_the_subsystems() {
    let Running { app, address, .. } = serve(routes()).await;
    for order in ["panic", "nonsense"] {
        let mut socket = join(address).await.unwrap();
        socket.send(Message::text(order)).await.unwrap();
        soon(socket.next()).await.unwrap().unwrap_err();
    }
    let _still_served = join(address).await.unwrap();
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn under_a_server_that_cannot_own_it_a_session_is_refused() {
    let running = start(
        |cx, listener| cx.spawn("axum", async { Ok(axum::serve(listener, routes()).await?) }),
        |builder| builder,
    )
    .await;
    let Err(Error::Http(response)) = join(running.address).await else { panic!("it was upgraded") };
    assert_eq!(response.status(), 500);
}
