//! A contributor goes down and comes back, and `Web` stays.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use kernel::Restart;
use kernel::health::{Health, SubsystemState};
use kernel::prelude::*;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{Running, Shop, blog_routes, log, shop_routes, site};
use crate::client::{self, Client, VERSIONS, Version, ok};
use crate::fixture::{health_when, skip, soon};

#[tokio::test(flavor = "multi_thread")]
async fn no_request_fails_and_no_connection_is_lost_while_a_contributor_restarts_under_load() {
    const RESTARTS: u32 = 50;
    let running = site(shop_routes, blog_routes).boot().await;
    let (address, done) = (running.address, Arc::new(AtomicBool::new(false)));
    let mut clients = JoinSet::new();
    for (version, path) in VERSIONS.into_iter().flat_map(|v| [(v, "/shop"), (v, "/blog")]) {
        let done = done.clone();
        clients.spawn(async move {
            let mut kept = Client::connect(address, version).await;
            while !done.load(Ordering::Relaxed) {
                assert_eq!(kept.get(path).await.unwrap().0, 200);
                assert_eq!(client::get(address, path).await.0, 200);
            }
        });
    }
    for generation in 2..RESTARTS + 2 {
        running.restart_shop().await;
        assert_eq!(client::get(address, "/shop").await, ok(&format!("shop {generation}")));
    }
    done.store(true, Ordering::Relaxed);
    clients.join_all().await;
    running.shut_down_promptly().await;
}

impl Running {
    /// Begins a restart that stays in the constructor until `may_build` is set.
    async fn begin_slow_restart(&self) -> tokio::task::JoinHandle<()> {
        self.may_build.send_replace(false);
        let restart = tokio::spawn(self.restart_shop());
        self.log.seen("shop waits").await;
        restart
    }
}

#[tokio::test]
async fn during_a_restart_other_routes_are_served_and_its_own_wait_for_the_new_value() {
    let shop = |shop| {
        let item = async |State(shop): State<Arc<Shop>>, Path(id): Path<u32>| {
            format!("item {id} from shop {}", shop.generation)
        };
        Router::new().route("/items/{id}", get(item)).with_state(shop)
    };
    let running = site(shop, blog_routes).set("http.restart_wait", "1h").boot().await;
    let restart = running.begin_slow_restart().await;

    let waiting = tokio::spawn(client::get(running.address, "/items/7"));
    assert_eq!(client::get(running.address, "/blog").await, ok("blog"));
    assert_eq!(client::get(running.address, "/neither").await.0, 404);
    let health = running.app.handle().health();
    assert_eq!(health.subsystem("Web").unwrap().state(), SubsystemState::Running);
    assert!(!waiting.is_finished());

    running.may_build.send_replace(true);
    assert_eq!(waiting.await.unwrap(), ok("item 7 from shop 2"));
    restart.await.unwrap();
}

#[tokio::test]
async fn past_the_wait_its_routes_are_unavailable_and_not_left_to_a_fallback() {
    let blog = || blog_routes().fallback(async || "anything else");
    let running = site(shop_routes, blog).set("http.restart_wait", "50ms").boot().await;
    let restart = running.begin_slow_restart().await;

    let response = Client::connect(running.address, Version::Http1).await.send("/shop").await;
    let response = response.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
    running.may_build.send_replace(true);
    restart.await.unwrap();
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 2"));
}

#[tokio::test]
async fn a_contributor_that_is_held_down_is_unavailable_at_once_until_it_is_brought_back() {
    let running = site(shop_routes, blog_routes).set("http.restart_wait", "1h").boot().await;
    running.app.handle().stop::<Shop>().await.unwrap();
    assert_eq!(client::get(running.address, "/shop").await.0, 503);
    assert_eq!(client::get(running.address, "/blog").await, ok("blog"));

    running.app.handle().start::<Shop>().await.unwrap();
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 2"));
}

#[tokio::test]
async fn a_shutdown_answers_the_requests_that_wait_for_a_restart() {
    let running = site(shop_routes, blog_routes).set("http.restart_wait", "1h").boot().await;
    running.may_build.send_replace(false);
    let handle = running.app.handle();
    let restart = tokio::spawn(async move { handle.restart::<Shop>().await });
    running.log.seen("shop waits").await;
    let waiting = client::send_raw(running.address, b"GET /shop HTTP/1.0\r\n\r\n").await;

    running.shut_down_promptly().await;
    assert!(client::until_closed(waiting).await.starts_with(b"HTTP/1.0 503"));
    restart.await.unwrap().unwrap_err();
}

/// `/slow` holds the shop, in a fork, until `release` is notified.
fn slow_shop(release: &Arc<Notify>) -> impl Fn(Arc<Shop>) -> Router + use<> {
    let release = release.clone();
    move |shop| {
        let release = release.clone();
        let slow = async move |State(shop): State<Arc<Shop>>| {
            let work = async move {
                let _guard = log().on_drop("handler ended");
                log().push("handler began");
                release.notified().await;
                Ok(format!("shop {}", shop.generation))
            };
            kernel::scope(async |scope| Ok(scope.fork(work).await)).await.unwrap()
        };
        Router::new().route("/slow", get(slow)).with_state(shop)
    }
}

const IN_ORDER: [&str; 4] =
    ["handler began", "handler ended", "shop's task stopped", "shop closed"];

#[tokio::test]
async fn a_request_in_flight_is_answered_before_its_contributors_tasks_are_stopped() {
    let release = Arc::default();
    let running = site(slow_shop(&release), blog_routes).boot().await;
    let request = tokio::spawn(client::get(running.address, "/slow"));
    running.log.seen("handler began").await;

    let restart = tokio::spawn(running.restart_shop());
    // Longer than a stream may be silent.
    skip(Duration::from_millis(1400)).await;
    assert_eq!(client::get(running.address, "/blog").await, ok("blog"));
    release.notify_one();
    assert_eq!(request.await.unwrap(), ok("shop 1"));
    restart.await.unwrap();
    assert_eq!(running.log.entries(), IN_ORDER);
}

#[tokio::test]
async fn a_stuck_handler_is_dropped_at_the_drain_timeout() {
    let planned = site(slow_shop(&Arc::default()), blog_routes);
    let running = planned.set("http.drain_timeout", "50ms").boot().await;
    let request = tokio::spawn(client::get(running.address, "/slow"));
    running.log.seen("handler began").await;

    running.restart_shop().await;
    assert_eq!(request.await.unwrap().0, 503);
    assert_eq!(running.log.entries(), IN_ORDER);
}

#[tokio::test]
async fn without_a_drain_timeout_it_is_dropped_at_the_contributors_stop_timeout() {
    let mut planned = site(slow_shop(&Arc::default()), blog_routes);
    planned.builder = planned.builder.stop_timeout(Duration::from_millis(300));
    let running = planned.boot().await;
    let request = tokio::spawn(client::get(running.address, "/slow"));
    running.log.seen("handler began").await;

    let _may_report_the_timeout = soon(running.app.handle().restart::<Shop>()).await;
    assert_eq!(request.await.unwrap().0, 503);
    assert_eq!(running.log.entries(), IN_ORDER);
}

#[tokio::test]
async fn a_handler_can_restart_its_own_contributor() {
    let handle = Arc::new(std::sync::OnceLock::<kernel::Handle>::new());
    let shared = handle.clone();
    let shop = move |shop| {
        let handle = shared.clone();
        let restart = async move || format!("{:?}", handle.get().unwrap().restart::<Shop>().await);
        shop_routes(shop).route("/restart", get(restart))
    };
    let running = site(shop, blog_routes).boot().await;
    handle.set(running.app.handle()).unwrap();
    assert_eq!(client::get(running.address, "/restart").await, ok("Ok(())"));
    running.log.seen("shop closed").await;
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 2"));
}

#[tokio::test]
async fn each_generation_has_routes_of_its_own_and_one_that_clashes_fails_its_contributor() {
    let shop = |shop: Arc<Shop>| {
        let path = ["/first", "/second", "/blog", "/fourth"][shop.generation as usize - 1];
        Router::new().route(path, get(async move || format!("shop {}", shop.generation)))
    };
    let running = site(shop, blog_routes).boot().await;
    running.restart_shop().await;
    assert_eq!(client::get(running.address, "/first").await.0, 404);
    assert_eq!(client::get(running.address, "/second").await, ok("shop 2"));

    let error = running.app.handle().restart::<Shop>().await.unwrap_err();
    let error = format!("{:#}", anyhow::Error::from(error));
    assert!(error.contains("the routers of `Blog` and `Shop` clash"), "{error}");
    assert_eq!(client::get(running.address, "/blog").await, ok("blog"));
}

#[kernel::input]
struct IsReachable(Arc<AtomicBool>);

struct Reviews;

#[subsystem(on_demand, optional, restart = Restart::forever().backoff(BRIEF, BRIEF))]
impl Reviews {
    fn new(is_reachable: &IsReachable) -> kernel::Result<Self> {
        anyhow::ensure!(is_reachable.0.load(Ordering::Relaxed), "its database is down");
        Ok(Self)
    }

    #[contribute]
    fn routes(&self) -> Router {
        Router::new().route("/reviews", get(async || "reviews"))
    }
}

const BRIEF: Duration = Duration::from_millis(10);

#[tokio::test]
async fn an_optional_contributor_that_failed_at_boot_joins_when_it_has_started() {
    let is_reachable = Arc::<AtomicBool>::default();
    let mut planned = site(shop_routes, blog_routes);
    planned.builder = planned.builder.select::<Reviews>().input(IsReachable(is_reachable.clone()));
    let running = planned.boot().await;
    assert_eq!(client::get(running.address, "/reviews").await.0, 404);

    is_reachable.store(true, Ordering::Relaxed);
    let runs =
        |health: &Health| health.subsystem("Reviews").unwrap().state() == SubsystemState::Running;
    health_when(&running.app.handle(), runs).await;
    assert_eq!(client::get(running.address, "/reviews").await, ok("reviews"));
}

#[tokio::test]
async fn restarts_leave_no_task_behind() {
    let running = site(shop_routes, blog_routes).boot().await;
    let lines = || running.app.handle().tasks().to_string().lines().count();
    running.restart_shop().await;
    let before = lines();
    for _ in 0..200 {
        running.restart_shop().await;
    }
    assert_eq!(lines(), before);
}
