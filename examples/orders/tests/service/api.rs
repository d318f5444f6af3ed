//! The routes, and what they refuse.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::{Client, Site, eventually};

const TEA: &str = r#"{"items":[{"sku":"tea","quantity":1}]}"#;

/// Sends a request's head, and returns once the service has reserved memory and asks for the body.
fn begin_upload(client: &Client, framing: &str) -> TcpStream {
    let mut stream = client.connect().unwrap();
    let head = "POST /orders HTTP/1.1\r\nhost: test\r\ncontent-type: application/json";
    write!(stream, "{head}\r\nconnection: close\r\nexpect: 100-continue\r\n{framing}\r\n\r\n")
        .unwrap();
    let mut interim = [0; 25];
    stream.read_exact(&mut interim).unwrap();
    assert_eq!(String::from_utf8_lossy(&interim), "HTTP/1.1 100 Continue\r\n\r\n");
    stream
}

fn finish_upload(mut stream: TcpStream, body: &str) -> String {
    stream.write_all(body.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn an_order_is_placed_and_fulfilled_and_has_a_history() {
    let site = Site::new();
    let (_service, client) = site.serve(&[]);
    assert_eq!(client.post("application/json", TEA).unwrap(), (201, json!({ "id": 1 })));
    let order = client.fulfilled(1);
    assert_eq!(order["items"], json!([{ "sku": "tea", "quantity": 1 }]));

    let (status, history) = client.get("/orders/1/history");
    assert_eq!((status, &history["order"]), (200, &order));
    let events = history["events"].as_array().unwrap();
    let statuses: Vec<_> = events.iter().map(|event| &event["status"]).collect();
    assert_eq!(statuses, ["placed", "fulfilled"]);
}

#[test]
fn a_bad_request_is_told_why_and_stores_nothing() {
    let site = Site::new();
    let (_service, client) = site.serve(&["--set", "memory.max_body_bytes=4000"]);
    let items = |item: &str, count| format!(r#"{{"items":[{}]}}"#, vec![item; count].join(","));
    for (body, status, why) in [
        (String::new(), 400, "EOF"),
        ("{\"items\":".to_owned(), 400, "line 1 column 9"),
        ("{}".to_owned(), 422, "missing field `items`"),
        (items("", 0), 422, "1 to 100 items, not 0"),
        (items(r#"{"sku":"a","quantity":1}"#, 101), 422, "1 to 100 items, not 101"),
        (items(r#"{"sku":" ","quantity":1}"#, 1), 422, "items[0].sku"),
        (items(r#"{"sku":"a\n","quantity":1}"#, 1), 422, "items[0].sku"),
        (items(r#"{"sku":"a","quantity":0}"#, 1), 422, "items[0].quantity"),
        (items(r#"{"sku":"a","quantity":-1}"#, 1), 422, "items[0].quantity"),
        (items(r#"{"sku":"a","quantity":1.5}"#, 1), 422, "items[0].quantity"),
        (items(r#"{"sku":"a","qty":1}"#, 1), 422, "unknown field `qty`"),
        (" ".repeat(4001), 413, "over 4000 bytes"),
    ] {
        let answer = client.post("application/json", &body).unwrap();
        assert_eq!(answer.0, status, "{body}: {answer:?}");
        assert!(answer.1["error"].as_str().unwrap().contains(why), "{body}: {answer:?}");
    }
    for (path, status, why) in [
        ("/orders/1", 404, "no order has the id 1"),
        ("/orders/1/history", 404, "no order has the id 1"),
        ("/orders/tea", 400, "tea"),
        ("/orders", 405, "method"),
        ("/tasks", 404, "no such route"),
    ] {
        let answer = client.get(path);
        assert_eq!(answer.0, status, "{path}: {answer:?}");
        assert!(answer.1["error"].as_str().unwrap().contains(why), "{path}: {answer:?}");
    }
    assert_eq!(client.post("text/plain", TEA).unwrap().0, 415);
}

#[test]
fn a_chunked_body_is_held_to_the_same_limit() {
    let site = Site::new();
    let (_service, client) = site.serve(&["--set", "memory.max_body_bytes=100"]);
    for (size, status) in [(100, "201"), (101, "413")] {
        let upload = begin_upload(&client, "transfer-encoding: chunked");
        let answer = finish_upload(upload, &format!("{size:x}\r\n{TEA:size$}\r\n0\r\n\r\n"));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
}

#[test]
fn past_the_memory_budget_bodies_get_503_until_some_is_returned() {
    let site = Site::new();
    let config = "memory = { budget_bytes = 200, max_body_bytes = 100, body_timeout = '1m' }";
    std::fs::write(site.path("orders.toml"), config).unwrap();
    let (_service, client) = site.serve(&[]);
    let [first, _second] = [(); 2].map(|()| begin_upload(&client, "content-length: 100"));

    assert_eq!(client.try_place(&["tea"]).unwrap().0, 503);
    assert_eq!(client.get("/orders/1").0, 404, "a request without a body needs no budget");

    assert!(finish_upload(first, &format!("{TEA:100}")).starts_with("HTTP/1.1 201"));
    assert_eq!(client.place(&["tea"]), 2);
}

#[test]
fn a_client_that_stalls_loses_its_share_of_the_budget() {
    let site = Site::new();
    let (_service, client) = site.serve(&["--set", "memory.body_timeout=100ms"]);
    let answer = finish_upload(begin_upload(&client, "content-length: 100"), "{");
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[test]
fn a_request_in_flight_at_sigterm_is_answered_and_stored() {
    let site = Site::new();
    let (mut service, client) = site.serve(&["--set", "memory.body_timeout=1m"]);
    let upload = begin_upload(&client, &format!("content-length: {}", TEA.len()));

    service.signal(libc::SIGTERM);
    eventually("new connections to be refused", || client.connect().err());
    let answer = finish_upload(upload, TEA);

    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert_eq!(service.wait().code(), Some(0));
    let (_service, client) = site.serve(&[]);
    client.fulfilled(1);
}

#[test]
fn products_bought_together_are_counted_once_across_restarts() {
    let site = Site::new();
    let path = "/products/tea/bought-together";
    let counts = |milk| json!([{ "sku": "milk", "orders": milk }, { "sku": "honey", "orders": 1 }]);

    let (mut service, client) = site.serve(&["--set", "graph.refresh_interval=20ms"]);
    client.place(&["tea", "milk", "honey"]);
    client.place(&["milk", "tea", "tea"]);
    eventually("the index", || (client.get(path) == (200, counts(2))).then_some(()));
    service.stop();
    assert!(site.path("orders.db.graph").exists());

    // Killed, so the saved index is one order behind the store.
    let (service, client) = site.serve(&[]);
    client.place(&["tea", "milk"]);
    drop(service);
    let (mut service, client) = site.serve(&[]);
    assert_eq!(client.get(path), (200, counts(3)));
    service.stop();

    let other_database = ["--set", "db.path=new.db", "--set", "graph.index_path=orders.db.graph"];
    let (_service, client) = site.serve(&other_database);
    assert_eq!(client.get(path), (200, json!([])));
}
