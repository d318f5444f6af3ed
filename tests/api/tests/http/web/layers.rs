//! `Layers`: what they see, and that no request gets past them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state, map_request};
use axum::response::{IntoResponse, Response, Sse, sse};
use axum::routing::get;
use http::StatusCode;
use kernel::health::SubsystemState;
use kernel::http::{ContextLayer, Layers};
use kernel::prelude::*;
use kernel::{Context, Restart};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tower::layer::layer_fn;
use tower_http::cors::CorsLayer;

use super::answer::ask;
use super::{Planned, Running, Shop, blog_routes, log, shop_routes, site};
use crate::client::{self, Client, VERSIONS, Version, ok};
use crate::fixture::{Log, health_when, skip, soon};

#[kernel::input]
struct Rules {
    layers: Box<dyn Fn(Arc<Gate>) -> Layers + Send + Sync>,
    log: Log,
    may_build: watch::Receiver<bool>,
    fail: Arc<Notify>,
}

pub(super) struct Gate {
    rules: Arc<Rules>,
}

const BRIEF: Duration = Duration::from_millis(1);

#[subsystem(on_demand, restart = Restart::forever().backoff(BRIEF, BRIEF))]
impl Gate {
    async fn new(rules: Arc<Rules>) -> kernel::Result<Self> {
        if !*rules.may_build.borrow() {
            rules.log.push("gate waits");
        }
        rules.may_build.clone().wait_for(|&may| may).await?;
        Ok(Self { rules })
    }

    #[contribute]
    fn layers(self: Arc<Self>) -> Layers {
        (self.rules.layers)(self.clone())
    }

    #[task]
    async fn work(&self) -> kernel::Result<()> {
        self.rules.fail.notified().await;
        anyhow::bail!("its keys are gone")
    }

    /// Taking `self` fails the stop if any layer still holds a clone.
    #[stop]
    fn close(self) {}
}

pub(super) struct Controls {
    may_build: watch::Sender<bool>,
    fail: Arc<Notify>,
}

impl Planned {
    pub(super) async fn boot_behind(
        mut self,
        layers: impl Fn(Arc<Gate>) -> Layers + Send + Sync + 'static,
    ) -> (Running, Controls) {
        let controls = Controls { may_build: watch::Sender::new(true), fail: Arc::default() };
        let (may_build, fail) = (controls.may_build.subscribe(), controls.fail.clone());
        let rules = Rules { layers: Box::new(layers), log: self.log.clone(), may_build, fail };
        self.builder = self.builder.select::<Gate>().input(rules);
        (self.boot().await, controls)
    }
}

#[tokio::test]
async fn a_layer_is_built_once_and_keeps_its_state_through_a_routers_restart() {
    let counting = || {
        layer_fn(|inner| {
            let count = Arc::new(AtomicU32::new(0));
            tower::util::MapResponse::new(inner, move |_: Response| {
                count.fetch_add(1, Ordering::Relaxed).to_string()
            })
        })
    };
    let layers = move |_| Layers::new().layer(counting()).route_layer(layer_fn(|inner| inner));
    let (running, _controls) = site(shop_routes, blog_routes).boot_behind(layers).await;
    for (count, path) in ["/shop", "/blog", "/nope", "/shop"].into_iter().enumerate() {
        assert_eq!(client::get(running.address, path).await, ok(&count.to_string()));
        running.restart_shop().await;
    }
}

struct User(String);
impl Context for User {}

#[tokio::test]
async fn a_layer_sees_its_own_contributor_and_what_it_binds_reaches_the_handler_and_its_body() {
    fn seen() -> String {
        let (shop, gate) = (Shop::try_current().is_ok(), Gate::try_current().is_ok());
        format!(
            "{} shop={shop} gate={gate};",
            User::try_with(|it| it.0.clone()).unwrap_or_default()
        )
    }
    let handler = async || {
        let late = futures_util::stream::once(async { Ok::<_, Infallible>(seen()) });
        ([("x-seen", seen())], Body::from_stream(late))
    };
    let layers = |_| Layers::new().layer(ContextLayer::per_request(|_| Some(User(seen()))));
    let planned = site(move |_| Router::new().route("/", get(handler)), blog_routes);
    let (running, _controls) = planned.boot_behind(layers).await;
    let answer = ask(running.address, "GET /", &[]).await;
    let expected = " shop=false gate=true; shop=true gate=false;";
    assert_eq!(
        (answer.header("x-seen"), &*answer.body),
        (Some(expected.trim()), expected.as_bytes())
    );
}

/// Holds its subsystem, as one with keys would.
fn authenticate(gate: Arc<Gate>) -> Layers {
    let check = async |State(_): State<Arc<Gate>>, request: Request, next: Next| {
        tokio::task::yield_now().await;
        match request.headers().contains_key("authorization") {
            true => next.run(request).await,
            false => StatusCode::UNAUTHORIZED.into_response(),
        }
    };
    Layers::new().route_layer(from_fn_with_state(gate, check))
}

const KEY: &[(&str, &str)] = &[("authorization", "key")];

#[kernel::input]
struct Fuse(Arc<Notify>);

struct Fragile;

#[subsystem(on_demand, restart = Restart::forever().backoff(BRIEF, BRIEF))]
impl Fragile {
    fn new(_: &Fuse) -> Self {
        Self
    }

    #[contribute]
    fn routes(&self) -> Router {
        Router::new().route("/fragile", get(async || ""))
    }

    #[task]
    async fn work(&self) -> kernel::Result<()> {
        Fuse::current().0.notified().await;
        anyhow::bail!("its fuse has blown")
    }
}

impl Running {
    /// Makes a task of `subsystem` fail, and waits until it has been built again.
    async fn fail(&self, subsystem: &'static str, trigger: &Notify) {
        let handle = self.app.handle();
        let before = handle.health().subsystem(subsystem).unwrap().generation();
        trigger.notify_one();
        health_when(&handle, |health| {
            let now = health.subsystem(subsystem).unwrap();
            now.generation() > before && now.state() == SubsystemState::Running
        })
        .await;
    }
}

async fn load(address: SocketAddr, version: Version, has_key: bool, done: Arc<AtomicBool>) -> u32 {
    let (mut client, mut decided) = (Client::connect(address, version).await, 0);
    let (headers, expected) = if has_key { (KEY, 200) } else { (&[][..], 401) };
    while !done.load(Ordering::Relaxed) {
        for line in ["GET /shop", "GET /blog", "GET /fragile"] {
            let status = client.ask(line, headers).await.status;
            assert!(status == expected || status == 503, "{line}: {status}");
            decided += u32::from(status == expected);
        }
    }
    decided
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_gets_past_authentication_through_restarts_and_failures() {
    let (fuse, done) = (Arc::<Notify>::default(), Arc::<AtomicBool>::default());
    let mut planned = site(shop_routes, blog_routes);
    planned.builder = planned.builder.select::<Fragile>().input(Fuse(fuse.clone()));
    let (running, controls) = planned.boot_behind(authenticate).await;
    let mut clients = JoinSet::new();
    for (version, has_key) in VERSIONS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        clients.spawn(load(running.address, version, has_key, done.clone()));
    }
    let handle = running.app.handle();
    for _ in 0..15 {
        let (gate, shop) =
            soon(async { tokio::join!(handle.restart::<Gate>(), handle.restart::<Shop>()) }).await;
        gate.and(shop).unwrap();
        tokio::join!(running.fail("Gate", &controls.fail), running.fail("Fragile", &fuse));
        handle.stop::<Gate>().await.unwrap();
        handle.restart::<Shop>().await.unwrap();
        assert_eq!(ask(running.address, "GET /shop", KEY).await.status, 503);
        handle.start::<Gate>().await.unwrap();
        assert_eq!(ask(running.address, "GET /shop", KEY).await.status, 200);
    }
    done.store(true, Ordering::Relaxed);
    assert!(clients.join_all().await.into_iter().all(|decided| decided > 0));
    let events = handle.events();
    assert!(!events.iter().any(|it| matches!(it.kind(), kernel::event::EventKind::Leaked { .. })));
    running.shut_down_promptly().await;
}

#[tokio::test]
async fn while_the_layers_are_rebuilt_requests_wait_and_then_meet_the_new_ones() {
    let planned = site(shop_routes, blog_routes).set("http.restart_wait", "1h");
    let (running, controls) = planned.boot_behind(authenticate).await;
    controls.may_build.send_replace(false);
    let handle = running.app.handle();
    let restart = tokio::spawn(async move { handle.restart::<Gate>().await });
    running.log.seen("gate waits").await;
    let address = running.address;
    let waiting = tokio::spawn(async move {
        tokio::join!(ask(address, "GET /blog", &[]), ask(address, "GET /blog", KEY))
    });
    skip(Duration::from_millis(100)).await;
    assert!(!waiting.is_finished());

    controls.may_build.send_replace(true);
    let (without_key, with_key) = waiting.await.unwrap();
    assert_eq!((without_key.status, with_key.status), (401, 200));
    restart.await.unwrap().unwrap();
}

#[tokio::test]
async fn the_refusal_for_a_router_that_is_down_passes_through_the_layers() {
    let layers = |gate| authenticate(gate).layer(CorsLayer::permissive());
    let (running, _controls) = site(shop_routes, blog_routes).boot_behind(layers).await;
    running.app.handle().stop::<Shop>().await.unwrap();
    assert_eq!(ask(running.address, "GET /shop", &[]).await.status, 401);
    assert_eq!(ask(running.address, "GET /nope", &[]).await.status, 404);
    let refused = ask(running.address, "GET /shop", KEY).await;
    assert_eq!((refused.status, refused.header("access-control-allow-origin")), (503, Some("*")));
}

#[tokio::test]
async fn a_restart_of_the_layers_waits_for_requests_and_ends_streams() {
    let release = Arc::<Notify>::default();
    let released = release.clone();
    let slow = async move || {
        log().push("handler began");
        released.notified().await;
        "slow"
    };
    let events =
        async || Sse::new(futures_util::stream::pending::<Result<sse::Event, Infallible>>());
    let blog =
        move || Router::new().route("/slow", get(slow.clone())).route("/events", get(events));
    let planned = site(shop_routes, blog).set("http.stream_timeout", "10ms");
    let (running, _controls) = planned.boot_behind(authenticate).await;
    let address = running.address;
    let request = tokio::spawn(ask(address, "GET /slow", KEY));
    let mut stream =
        client::send_raw(address, b"GET /events HTTP/1.1\r\nauthorization: key\r\n\r\n").await;
    tokio::io::AsyncReadExt::read_u8(&mut stream).await.unwrap();
    running.log.seen("handler began").await;

    let handle = running.app.handle();
    let restart = tokio::spawn(async move { handle.restart::<Gate>().await });
    client::until_closed(stream).await;
    assert!(!restart.is_finished());
    release.notify_one();
    assert_eq!(request.await.unwrap().body, "slow");
    restart.await.unwrap().unwrap();
    // It also asserts that the gate's stop did not fail.
    running.restart_shop().await;
}

#[tokio::test]
async fn a_context_bound_around_the_inner_future_alone_passes_through_the_other_layers() {
    let bind = layer_fn(|inner: kernel::http::Route| {
        tower::service_fn(move |request: Request| {
            User("ada".into()).bind(tower::Service::call(&mut inner.clone(), request))
        })
    });
    let layers = move |_| {
        let other_body =
            tower::util::MapRequestLayer::new(|request: Request| request.map(Box::new));
        Layers::new()
            .layer(ContextLayer::per_request(|_| None::<User>))
            .layer(other_body)
            .layer(bind)
    };
    let shop = |_| Router::new().route("/", get(async || User::current().0.clone()));
    let (running, _controls) = site(shop, blog_routes).boot_behind(layers).await;
    assert_eq!(client::get(running.address, "/").await, ok("ada"));
}

#[tokio::test]
async fn a_handler_can_restart_the_layers_that_it_is_inside() {
    let handle = Arc::new(std::sync::OnceLock::<kernel::Handle>::new());
    let shared = handle.clone();
    let restart = async move || format!("{:?}", shared.get().unwrap().restart::<Gate>().await);
    let blog = move || Router::new().route("/restart", get(restart.clone()));
    let (running, _controls) = site(shop_routes, blog).boot_behind(authenticate).await;
    handle.set(running.app.handle()).unwrap();
    assert_eq!(ask(running.address, "GET /restart", KEY).await.body, "Ok(())");
    assert_eq!(ask(running.address, "GET /shop", KEY).await.status, 200);
    // It also asserts that the gate's stop did not fail.
    running.restart_shop().await;
}

#[tokio::test]
async fn a_request_whose_extensions_were_dropped_reaches_no_handler() {
    let layers =
        |_| Layers::new().layer(map_request(async |_: Request| Request::new(Body::empty())));
    let (running, _controls) = site(shop_routes, blog_routes).boot_behind(layers).await;
    assert_eq!(client::get(running.address, "/shop").await.0, 500);
}

#[subsystem(phase = Services, on_demand, contributes = [Layers])]
struct Forgetful;

impl Lifecycle for Forgetful {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[tokio::test]
async fn a_contributor_that_gives_no_layers_fails_the_boot() {
    let error = super::web().select::<Forgetful>().boot().await.unwrap_err().to_string();
    assert!(error.contains("`Forgetful` contributed 0 `Layers`"), "{error}");
}

#[kernel::contribute(on_demand)]
fn stamp(shop: Arc<Shop>) -> Layers {
    let stamp = async |State(shop): State<Arc<Shop>>, response: Response| {
        ([("x-shop", shop.generation)], response)
    };
    Layers::new().layer(axum::middleware::map_response_with_state(shop, stamp))
}

#[tokio::test]
async fn the_layers_of_a_function_follow_what_it_uses() {
    let mut planned = site(shop_routes, blog_routes);
    planned.builder = planned.builder.select::<stamp>();
    let running = planned.boot().await;
    running.restart_shop().await;
    assert_eq!(ask(running.address, "GET /blog", &[]).await.header("x-shop"), Some("2"));
    running.app.handle().stop::<Shop>().await.unwrap();
    assert_eq!(ask(running.address, "GET /blog", &[]).await.status, 503);
}
