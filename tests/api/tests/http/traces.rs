//! Which spans share a root, and so a trace, under a subscriber of the program's own.

use std::collections::HashSet;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use kernel::http::Web;
use kernel::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tracing::span::{Attributes, Id};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::fixture::soon;

struct Traced;

#[subsystem(on_demand, restart)]
impl Traced {
    fn new() -> Self {
        tracing::info_span!(target: "traced", "constructor");
        Self
    }

    #[contribute]
    fn routes(&self) -> Router {
        Router::new()
            .route("/", get(async || drop(tracing::info_span!(target: "traced", "request"))))
    }

    #[every("10ms")]
    async fn sweep(&self) {
        tracing::info_span!(target: "traced", "run");
    }

    #[task(restart = kernel::Restart::forever().backoff(Duration::ZERO, Duration::ZERO))]
    async fn connect(&self) -> kernel::Result<()> {
        tracing::info_span!(target: "traced", "attempt");
        tokio::time::sleep(Duration::from_millis(10)).await;
        anyhow::bail!("refused")
    }
}

/// The name of each span above, with the id of its root. An id counts the uses of its slot, so
/// none comes twice.
#[derive(Clone, Default)]
struct Roots(watch::Sender<Vec<(&'static str, Id)>>);

impl Layer<Registry> for Roots {
    fn on_new_span(&self, new: &Attributes<'_>, id: &Id, cx: layer::Context<'_, Registry>) {
        if new.metadata().target() == "traced" {
            let root = cx.span(id).unwrap().scope().last().unwrap();
            assert_eq!(root.name(), "subsystem");
            self.0.send_modify(|spans| spans.push((new.metadata().name(), root.id())));
        }
    }
}

#[tokio::test]
async fn each_request_run_and_restart_has_a_root_of_its_own_that_names_a_subsystem() {
    let roots = Roots::default();
    // With a single subscriber, tracing caches "nobody listens" for what another test reaches first.
    let _other = tracing::Dispatch::new(Registry::default());
    let _guard = tracing::subscriber::set_default(Registry::default().with(roots.clone()));
    let kernel = Kernel::builder().select::<Traced>().select::<Web>();
    let app = kernel.set("http.addr", "127.0.0.1:0").boot().await.unwrap();
    let address = app.enter(async { Web::current().local_addr() }).await.unwrap();
    let mut client = tokio::net::TcpStream::connect(address).await.unwrap();
    let two =
        "GET / HTTP/1.1\r\nhost: a\r\n\r\nGET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
    client.write_all(two.as_bytes()).await.unwrap();
    client.read_to_end(&mut Vec::new()).await.unwrap();
    app.handle().restart::<Traced>().await.unwrap();
    let count = |name| roots.0.borrow().iter().filter(|span| span.0 == name).count();
    let mut new_spans = roots.0.subscribe();
    while count("run") < 4 || count("attempt") < 4 {
        soon(new_spans.changed()).await.unwrap();
    }
    app.shutdown().await.unwrap();

    assert_eq!((count("request"), count("constructor")), (2, 2));
    let spans = roots.0.borrow();
    assert_eq!(spans.iter().map(|span| &span.1).collect::<HashSet<_>>().len(), spans.len());
}
