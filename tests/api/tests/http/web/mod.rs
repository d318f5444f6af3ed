//! `Web` over two contributors, whose routers each test supplies.

mod answer;
mod bodies;
mod config;
mod grpc;
mod layers;
mod order;
mod plans;
mod probes;
mod prometheus;
mod restarts;
mod routing;
mod streams;
mod tls;
mod tower_http_layers;
mod whole;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use kernel::http::Web;
use kernel::prelude::*;
use kernel::{App, Builder, Stopping};
use tokio::sync::watch;

use crate::fixture::{Log, soon};

#[kernel::input]
struct Site {
    shop: Box<dyn Fn(Arc<Shop>) -> Router + Send + Sync>,
    blog: Box<dyn Fn() -> Router + Send + Sync>,
    log: Log,
    may_build: watch::Receiver<bool>,
    shops_built: AtomicU32,
}

struct Shop {
    site: Arc<Site>,
    generation: u32,
}

#[subsystem(on_demand, restart)]
impl Shop {
    async fn new(site: Arc<Site>) -> kernel::Result<Self> {
        if !*site.may_build.borrow() {
            site.log.push("shop waits");
        }
        site.may_build.clone().wait_for(|&may| may).await?;
        Ok(Self { generation: site.shops_built.fetch_add(1, Ordering::Relaxed) + 1, site })
    }

    #[contribute]
    fn routes(self: Arc<Self>) -> Router {
        (self.site.shop)(self.clone())
    }

    #[task]
    async fn work(&self, stopping: Stopping) {
        stopping.requested().await;
        self.site.log.push("shop's task stopped");
    }

    /// Taking `self` fails the stop if any handler, body or router still holds a clone.
    #[stop]
    fn close(self) {
        self.site.log.push("shop closed");
    }
}

/// In the long form, and never restarted.
#[subsystem(phase = Services, on_demand, depends_on = [Site], contributes = [Router])]
struct Blog;

impl Lifecycle for Blog {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.contribute((cx.of::<Site>().blog)());
        Ok(Self)
    }
}

fn shop_routes(shop: Arc<Shop>) -> Router {
    let generation = async |State(shop): State<Arc<Shop>>| format!("shop {}", shop.generation);
    Router::new().route("/shop", get(generation)).with_state(shop)
}

fn blog_routes() -> Router {
    Router::new().route("/blog", get(async || "blog"))
}

struct Planned {
    builder: Builder,
    log: Log,
    may_build: watch::Sender<bool>,
}

fn site(
    shop: impl Fn(Arc<Shop>) -> Router + Send + Sync + 'static,
    blog: impl Fn() -> Router + Send + Sync + 'static,
) -> Planned {
    let (log, may_build) = (Log::default(), watch::Sender::new(true));
    let site = Site {
        shop: Box::new(shop),
        blog: Box::new(blog),
        log: log.clone(),
        may_build: may_build.subscribe(),
        shops_built: AtomicU32::new(0),
    };
    let builder = web().select::<Shop>().select::<Blog>().input(site);
    Planned { builder, log, may_build }
}

fn web() -> Builder {
    Kernel::builder().select::<Web>().set("http.addr", "127.0.0.1:0")
}

async fn address_of(app: &App) -> Option<SocketAddr> {
    app.enter(async { Web::current().local_addr() }).await
}

impl Planned {
    fn set(self, key: &str, value: &str) -> Self {
        Self { builder: self.builder.set(key, value), ..self }
    }

    async fn boot(self) -> Running {
        let app = Arc::new(self.builder.boot().await.unwrap());
        let address = address_of(&app).await.unwrap();
        Running { app, address, log: self.log, may_build: self.may_build }
    }

    async fn boot_error(self) -> String {
        self.builder.boot().await.unwrap_err().to_string()
    }
}

struct Running {
    app: Arc<App>,
    address: SocketAddr,
    log: Log,
    may_build: watch::Sender<bool>,
}

impl Running {
    /// Also asserts that no step failed and no value leaked, which a restart only reports.
    fn restart_shop(&self) -> impl Future<Output = ()> + use<> {
        let handle = self.app.handle();
        async move {
            soon(handle.restart::<Shop>()).await.unwrap();
            let is_bad = |event: &kernel::event::Event| {
                use kernel::event::EventKind::{Failed, Leaked};
                matches!(event.kind(), Failed { .. } | Leaked { .. })
            };
            let bad: Vec<_> = handle.events().into_iter().filter(is_bad).collect();
            assert!(bad.is_empty(), "{bad:#?}");
        }
    }

    /// The bound is far below the `stop_timeout` that a stream would otherwise use up.
    async fn shut_down_promptly(&self) {
        let began = Instant::now();
        soon(self.app.shutdown()).await.unwrap();
        assert!(began.elapsed() < Duration::from_secs(3), "it took {:?}", began.elapsed());
    }
}

/// The test's log, from a handler.
fn log() -> Log {
    Site::current().log.clone()
}
