//! `/metrics`. A process has one recorder, so each test runs in its own.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use axum::Router;
use axum::routing::get;
use kernel::ErrorKind;
use kernel::http::{Probes, Web};
use kernel::prelude::*;

use super::answer::ask;
use super::{Running, blog_routes, log, site, web};
use crate::alone::in_own_process;
use crate::client::{self, Client, Version, send_raw};
use crate::fixture::soon;

async fn boot() -> (Running, SocketAddr) {
    let item = async || {
        metrics::describe_counter!("items_total", "Items that were shown");
        metrics::counter!("items_total").increment(1);
    };
    let never = async || {
        log().push("handler began");
        std::future::pending::<()>().await;
    };
    let shop = move |_| {
        Router::new()
            .route("/items/{id}", get(item))
            .route("/never", get(never))
            .route("/bug", get(async || assert!(log().entries().contains(&"fixed"))))
            .route(r#"/odd"\"#, get(async || ""))
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let probes = listener.local_addr().unwrap();
    let mut planned = site(shop, blog_routes);
    planned.builder = planned.builder.probes(Probes::from_listener(listener)).prometheus();
    (planned.boot().await, probes)
}

async fn scrape(probes: SocketAddr) -> BTreeMap<String, f64> {
    let page = client::get(probes, "/metrics").await.1;
    let samples = page.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.replace('"', ""), value.parse().unwrap())).collect()
}

fn count(labels: &str) -> String {
    format!("http_server_request_duration_seconds_count{{http_request_method={labels}}}")
}

const ACTIVE: &str = "http_server_active_requests{http_request_method=GET}";

#[tokio::test]
async fn the_page_has_the_kernels_metrics_the_programs_and_every_request() {
    if !in_own_process(&[]) {
        return;
    }
    let (running, probes) = boot().await;
    for line in ["GET /items/1", "GET /items/2?q", "PUT /items/3", "GET /metrics"] {
        ask(running.address, line, &[]).await;
    }
    Client::connect(running.address, Version::Http1).await.get("/bug").await.unwrap_err();
    let leaving = send_raw(running.address, b"GET /never HTTP/1.1\r\n\r\n").await;
    running.log.seen("handler began").await;
    assert_eq!(scrape(probes).await[ACTIVE], 1.0);
    drop(leaving);
    soon(async { while scrape(probes).await[ACTIVE] != 0.0 {} }).await;
    running.app.handle().stop::<super::Shop>().await.unwrap();
    ask(running.address, "GET /items/4", &[]).await;

    let series = scrape(probes).await;
    for (name, expected) in [
        ("kernel_running".to_owned(), 1.0),
        ("items_total".to_owned(), 2.0),
        (count("GET,http_route=/items/{id},http_response_status_code=200"), 2.0),
        (count("GET,http_route=/items/{id},http_response_status_code=503"), 1.0),
        (count("PUT,http_route=/items/{id},http_response_status_code=405"), 1.0),
        (count("GET,http_response_status_code=404"), 1.0),
        (count("GET,http_route=/bug,error_type=panic"), 1.0),
        (count("GET,http_route=/never,error_type=cancelled"), 1.0),
    ] {
        assert_eq!(series.get(&name), Some(&expected), "{name} in {series:#?}");
    }
    assert!(
        series.keys().any(|name| name.starts_with("http_server_request_duration_seconds_bucket"))
    );
}

#[tokio::test]
async fn ten_thousand_unknown_paths_and_methods_add_no_series() {
    if !in_own_process(&[]) {
        return;
    }
    let (running, probes) = boot().await;
    let mut client = Client::connect(running.address, Version::Http1).await;
    let mut ask_all = async |numbers: std::ops::Range<u32>| {
        for n in numbers {
            let unknown =
                [format!("GET /no/{n}"), format!("M{n} /no/{n}"), format!("M{n} /items/{n}")];
            client.ask(&unknown[n as usize % 3], &[]).await;
        }
    };
    ask_all(0..3).await;
    let before = scrape(probes).await;
    ask_all(3..15_000).await;
    let after = scrape(probes).await;
    // A busy machine may add the series of a blocked task.
    let counts = |series: &&String| !series.starts_with("kernel_task_blocked");
    assert!(before.keys().filter(counts).eq(after.keys().filter(counts)), "{after:#?}");
    assert_eq!(after[&count("GET,http_response_status_code=404")], 5000.0);
    assert_eq!(after[&count("_OTHER,http_response_status_code=404")], 5000.0);
    assert_eq!(
        after[&count("_OTHER,http_route=/items/{id},http_response_status_code=405")],
        5000.0
    );
}

#[tokio::test]
#[ignore = "needs promtool, which .ci/peers installs"]
async fn peer_promtool_accepts_the_page() {
    if !in_own_process(&[]) {
        return;
    }
    let (running, probes) = boot().await;
    running.restart_shop().await;
    for line in ["GET /items/1", "BREW /items/1", "GET /nope"] {
        ask(running.address, line, &[]).await;
    }
    let odd = send_raw(running.address, b"GET /odd\"\\ HTTP/1.0\r\n\r\n").await;
    assert!(client::until_closed(odd).await.starts_with(b"HTTP/1.0 200"));

    let page = client::get(probes, "/metrics").await.1;
    assert!(page.contains("kernel_down_total") && page.contains("/odd"), "{page}");
    let mut promtool = Command::new("promtool");
    let promtool = promtool.args(["check", "metrics"]).stdin(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool is installed");
    promtool.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success(), "{page}");
}

#[tokio::test]
async fn metrics_need_the_probes_address_from_the_code_or_the_config() {
    if !in_own_process(&[]) {
        return;
    }
    let service =
        || Kernel::service("shop").select::<Web>().set("http.addr", "127.0.0.1:0").prometheus();
    let error = service().boot().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Platform);
    assert!(error.to_string().contains("set `kernel.probes`"), "{error}");

    let mistaken = service().set("http.idle_timeout", "soon").boot().await.unwrap_err();
    assert_eq!(mistaken.kind(), ErrorKind::Config);
    service().set("kernel.probes", "127.0.0.1:0").run(async { Ok(()) }).await.unwrap();
}

#[tokio::test]
async fn another_recorder_fails_the_boot() {
    if !in_own_process(&[]) {
        return;
    }
    metrics::set_global_recorder(metrics::NoopRecorder).unwrap();
    let error = web().probes("127.0.0.1:0").prometheus().boot().await.unwrap_err().to_string();
    assert!(error.contains("the process has another"), "{error}");
}
