//! A connection is not closed on a request that has arrived, nor on an answer that has not.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::{self, ok, send_raw, until_closed};
use crate::fixture::{Running, serve, soon};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n";

fn routes() -> Router {
    Router::new()
        .route("/", get(async || "hello"))
        .route("/upload", post(async || StatusCode::UNAUTHORIZED))
}

/// Blocking, so that a single-threaded server cannot run meanwhile.
fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

fn answers(mut stream: TcpStream) -> usize {
    let mut received = Vec::new();
    let _ = stream.read_to_end(&mut received);
    String::from_utf8(received).unwrap().matches("hello").count()
}

#[tokio::test]
async fn requests_on_connections_that_were_not_yet_accepted_are_answered() {
    let Running { app, address, .. } = serve(routes()).await;
    let mut clients: Vec<_> = (0..40).map(|_| connect(address)).collect();
    clients.iter_mut().for_each(|client| client.write_all(REQUEST).unwrap());

    app.shutdown().await.unwrap();
    assert_eq!(clients.into_iter().map(answers).sum::<usize>(), 40);
}

#[tokio::test]
async fn requests_that_were_not_yet_read_are_answered() {
    let Running { app, address, .. } = serve(routes()).await;
    let mut clients: Vec<_> = (0..40).map(|_| connect(address)).collect();
    // Half of them are kept alive from an earlier request.
    clients[..20].iter_mut().for_each(|client| client.write_all(REQUEST).unwrap());
    assert_eq!(client::get(address, "/").await, ok("hello"));
    clients.iter_mut().for_each(|client| client.write_all(REQUEST).unwrap());

    app.shutdown().await.unwrap();
    assert_eq!(clients.into_iter().map(answers).sum::<usize>(), 60);
}

#[tokio::test]
async fn the_last_answer_on_a_connection_says_that_it_is_the_last() {
    let Running { app, address, .. } = serve(routes()).await;
    let mut client = connect(address);
    client.write_all(REQUEST).unwrap();

    app.shutdown().await.unwrap();
    let mut answer = String::new();
    client.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("connection: close\r\n"), "{answer}");
}

fn upload_of(length: usize) -> Vec<u8> {
    format!("POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n").into()
}

#[tokio::test]
async fn a_client_that_is_still_sending_gets_the_answer_and_no_reset() {
    let body = vec![b'x'; 6 << 20];
    let header = [b"GET / HTTP/1.1\r\nName: ", &body[..]].concat();
    let upload = [upload_of(body.len()), body].concat();
    let Running { app, address, .. } = serve(routes()).await;
    for (request, status) in [(upload, "HTTP/1.1 401"), (header, "HTTP/1.1 431")] {
        let mut answer = String::new();
        soon(send_raw(address, &request).await.read_to_string(&mut answer)).await.unwrap();
        assert!(answer.starts_with(status), "{answer}");
    }
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn an_endless_upload_that_nobody_reads_does_not_hold_up_the_drain() {
    let Running { app, address, .. } = serve(routes()).await;
    let mut client = send_raw(address, &upload_of(1 << 40)).await;
    client.read_u8().await.unwrap();
    let sending = tokio::spawn(async move {
        while client.write_all(&[b'x'; 1024]).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        until_closed(client).await
    });

    app.shutdown().await.unwrap();
    soon(sending).await.unwrap();
}
