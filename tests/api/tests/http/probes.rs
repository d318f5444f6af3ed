//! The kernel's own listener for probes.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use kernel::http::Probes;
use kernel::prelude::*;
use kernel::{ErrorKind, health::Health};
use serde_json::{Value, json};

use crate::client::{Client, Version, get, ok, send_raw, until_closed};
use crate::fixture::{Log, Storage, api, health_when, log, soon};

/// Waits for the test in its first hook and in its last.
#[subsystem(phase = Services, depends_on = [Storage])]
struct Gated;

impl Lifecycle for Gated {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        log().push("initializing");
        log().seen("go on").await;
        Ok(Self)
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        log().push("stopping");
        log().seen("finish").await;
        Ok(())
    }
}

fn local() -> (Probes, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (Probes::from_listener(listener), address)
}

async fn live_and_ready(address: SocketAddr) -> (u16, u16) {
    (get(address, "/livez").await.0, get(address, "/readyz").await.0)
}

#[tokio::test]
async fn probes_answer_from_the_first_initialize_to_the_last_stop_and_then_close() {
    let ((probes, address), log) = (local(), Log::default());
    let booting = tokio::spawn(api(&log, |_| {}).select::<Gated>().probes(probes).boot());
    log.seen("initializing").await;
    assert_eq!(live_and_ready(address).await, (200, 503));

    log.push("go on");
    let app = booting.await.unwrap().unwrap();
    let half_sent = send_raw(address, b"GET /li").await;
    let mut kept_alive = Client::connect(address, Version::Http1).await;
    assert_eq!(kept_alive.get("/readyz").await.unwrap(), ok("ok\n"));

    app.handle().request_shutdown();
    log.seen("stopping").await;
    assert_eq!(live_and_ready(address).await, (200, 503));

    log.push("finish");
    app.wait().await.unwrap();
    assert!(app.handle().tasks().is_empty());
    tokio::net::TcpStream::connect(address).await.unwrap_err();
    kept_alive.get("/livez").await.unwrap_err();
    assert_eq!(until_closed(half_sent).await, b"");
}

#[tokio::test]
async fn both_probes_fail_during_the_rollback_of_a_failed_boot() {
    let ((probes, address), log) = (local(), Log::default());
    log.push("go on");
    let builder = api(&log, |_| panic!("a bug in start")).select::<Gated>().probes(probes);
    let booting = tokio::spawn(builder.boot());
    log.seen("stopping").await;
    assert_eq!(get(address, "/livez").await, (503, "not live\n".into()));
    assert_eq!(get(address, "/readyz").await, (503, "not ready\n".into()));
    log.push("finish");
    booting.await.unwrap().unwrap_err();
}

async fn with_a_failing_check(probes: Probes) -> kernel::App {
    let builder = api(&Log::default(), |cx| {
        let minute = Duration::from_secs(60);
        cx.health_check("db", minute, minute, || async { anyhow::bail!("<b>\"down\"</b>") });
    });
    let app = builder.probes(probes).boot().await.unwrap();
    let failing = |health: &Health| health.subsystem("Api").unwrap().cause().is_some();
    health_when(&app.handle(), failing).await;
    app
}

#[tokio::test]
async fn by_default_no_detail_is_served() {
    let (probes, address) = local();
    let _app = with_a_failing_check(probes).await;
    assert_eq!(get(address, "/readyz").await, (503, "not ready\n".into()));
    assert_eq!(get(address, "/livez").await, ok("ok\n"));
    for path in ["/health", "/plan", "/tasks", "/"] {
        assert_eq!(get(address, path).await, (404, String::new()));
    }
}

#[tokio::test]
async fn details_give_health_plan_and_tasks_as_json() {
    let (probes, address) = local();
    let _app = with_a_failing_check(probes.details()).await;
    let read = async |path| {
        let response = Client::connect(address, Version::Http1).await.send(path).await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        serde_json::from_str::<Value>(&get(address, path).await.1).unwrap()
    };

    let health = read("/health").await;
    assert_eq!((&health["state"], &health["ready"]), (&json!("running"), &json!(false)));
    let problem = "<b>\"down\"</b>";
    assert_eq!(
        health["subsystems"][1],
        json!({
            "name": "Api", "optional": false, "state": "unhealthy", "cause": problem,
            "restarts": 0, "last_restart": null,
            "checks": [{ "name": "db", "state": "failing", "problem": problem }],
        })
    );
    assert_eq!(read("/plan").await["subsystems"][0]["name"], "Storage");
    assert!(read("/tasks").await.to_string().contains("\"check db\""));
}

#[tokio::test]
async fn an_address_that_cannot_be_bound_fails_the_boot_before_any_hook() {
    let (_holder, taken) = local();
    for address in [taken.to_string(), "no port".to_owned()] {
        let log = Log::default();
        let builder = api(&log, |_| {}).select::<Gated>().probes(&*address);
        let error = builder.boot().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Platform);
        let expected = format!("cannot listen for probes on {address:?}: ");
        assert!(error.to_string().starts_with(&expected), "{error}");
        assert!(log.entries().is_empty());
    }
}

#[test]
fn a_thread_that_cannot_be_started_fails_the_boot_and_frees_the_port() {
    // No stack of this size can be mapped.
    if !crate::alone::in_own_process(&[("RUST_MIN_STACK", &(isize::MAX / 2).to_string())]) {
        return;
    }
    let (probes, address) = local();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    let error = runtime.block_on(api(&Log::default(), |_| {}).probes(probes).boot()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Platform);
    assert!(error.to_string().starts_with("cannot start the thread for probes: "), "{error}");
    std::net::TcpStream::connect(address).unwrap_err();
}

/// Blocks the calling thread, which in these tests is the runtime's only one.
fn blocking_get(address: SocketAddr, path: &str) -> String {
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[tokio::test]
async fn probes_answer_while_the_only_worker_is_blocked() {
    let (probes, address) = local();
    let probes = probes.stall_timeout(Duration::MAX);
    let _app = api(&Log::default(), |_| {}).probes(probes).boot().await.unwrap();
    assert!(blocking_get(address, "/livez").starts_with("HTTP/1.0 200"));
    assert!(blocking_get(address, "/readyz").starts_with("HTTP/1.0 200"));
}

#[tokio::test]
async fn a_runtime_that_makes_no_progress_is_not_live_until_it_runs_again() {
    let ((probes, address), limit) = (local(), Duration::from_millis(300));
    let probes = probes.details().stall_timeout(limit);
    let began = Instant::now();
    let _app = api(&Log::default(), |_| {}).probes(probes).boot().await.unwrap();

    while !blocking_get(address, "/livez").starts_with("HTTP/1.0 503") {
        assert!(began.elapsed() < Duration::from_secs(60), "it stays live");
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(began.elapsed() >= limit);
    assert!(blocking_get(address, "/readyz").starts_with("HTTP/1.0 503"));
    let health = blocking_get(address, "/health");
    assert!(health.contains("\"live\":false") && health.contains("no progress"), "{health}");

    soon(async { while live_and_ready(address).await != (200, 200) {} }).await;
}

#[tokio::test(start_paused = true)]
async fn paused_time_is_no_stall() {
    let (probes, address) = local();
    let app = api(&Log::default(), |_| {}).probes(probes).boot().await.unwrap();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert!(blocking_get(address, "/livez").starts_with("HTTP/1.0 200"));

    let asked = tokio::time::Instant::now();
    app.shutdown().await.unwrap();
    assert_eq!(asked.elapsed(), Duration::ZERO);
    std::net::TcpStream::connect(address).unwrap_err();
}

#[test]
fn dropping_the_runtime_closes_the_probe_port() {
    let (probes, address) = local();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _app = runtime.block_on(api(&Log::default(), |_| {}).probes(probes).boot()).unwrap();
    drop(runtime);
    std::net::TcpStream::connect(address).unwrap_err();
}
