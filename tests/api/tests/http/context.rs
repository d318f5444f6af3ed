//! Which contexts each part of a request sees.

use std::convert::Infallible;
use std::task::Poll;

use axum::body::Body;
use axum::routing::get;
use axum::{Router, middleware};
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use kernel::Context;
use kernel::context::Bindings;
use kernel::http::ContextLayer;
use tower::{Layer, ServiceExt};

use crate::client::{self, Client, VERSIONS, ok};
use crate::fixture::{Running, StorageContext, log, serve, start};

struct Tenant(String);
impl Context for Tenant {}

fn tenant_from_query() -> ContextLayer {
    ContextLayer::per_request(|request| Some(Tenant(request.uri.query()?.to_owned())))
}

fn visible() -> String {
    let tenant = Tenant::try_with(|tenant| tenant.0.clone()).unwrap_or_else(|_| "nobody".into());
    format!("{tenant}{}", if StorageContext::try_current().is_ok() { "+storage" } else { "" })
}

/// Answers with what the handler, a fork and the streaming body each see.
fn witness() -> Router {
    Router::new().fallback(async || {
        let fork = kernel::scope(async |s| Ok(s.fork(async { Ok(visible()) }).await)).await;
        let early = format!("{} {} ", visible(), fork.unwrap());
        let late = stream::once(async {
            tokio::task::yield_now().await;
            visible()
        });
        Body::from_stream(stream::iter([early]).chain(late).map(Ok::<_, Infallible>))
    })
}

fn thrice(seen: &str) -> (u16, String) {
    ok(&[seen; 3].join(" "))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn middleware_handlers_forks_and_bodies_see_the_subsystems_contexts() {
    let router = witness().layer(middleware::map_request(async |request: Request<Body>| {
        log().push("middleware");
        request
    }));
    let Running { app, address, log } = serve(router).await;
    for version in VERSIONS {
        let mut client = Client::connect(address, version).await;
        assert_eq!(client.get("/").await.unwrap(), thrice("nobody+storage"));
    }
    assert_eq!(log.entries(), ["middleware"; 2]);
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_per_request_context_does_not_reach_the_next_request_of_a_connection() {
    let Running { app, address, .. } = serve(witness().layer(tenant_from_query())).await;
    for version in VERSIONS {
        let mut client = Client::connect(address, version).await;
        assert_eq!(client.get("/?acme").await.unwrap(), thrice("acme+storage"));
        assert_eq!(client.get("/").await.unwrap(), thrice("nobody+storage"));
        assert_eq!(client.get("/?zenith").await.unwrap(), thrice("zenith+storage"));
    }
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn the_layer_carries_contexts_into_a_server_that_spawns_its_own_tasks() {
    let running = start(
        |cx, listener| {
            let router = witness()
                .layer(tenant_from_query())
                .layer(ContextLayer::new(Bindings::capture()))
                .route("/bare", get(async || visible()));
            cx.spawn("axum", async { Ok(axum::serve(listener, router).await?) });
        },
        |builder| builder,
    )
    .await;
    assert_eq!(client::get(running.address, "/?acme").await, thrice("acme+storage"));
    assert_eq!(client::get(running.address, "/bare").await, ok("nobody"));
}

#[tokio::test]
async fn the_layer_covers_the_call_itself_and_the_drop_of_an_unread_body() {
    let (seen, sightings) = std::sync::mpsc::channel();
    struct Witness(std::sync::mpsc::Sender<String>);
    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.send(visible()).unwrap();
        }
    }
    let service = tower::service_fn(move |_: Request<()>| {
        drop(Witness(seen.clone()));
        let held = Witness(seen.clone());
        let body = Body::from_stream(stream::poll_fn(move |_| {
            let _ = &held;
            Poll::<Option<Result<String, Infallible>>>::Pending
        }));
        std::future::ready(Ok::<_, Infallible>(Response::new(body)))
    });
    let service = tenant_from_query().layer(service);
    drop(service.oneshot(Request::get("/?acme").body(()).unwrap()).await);
    assert_eq!(sightings.try_iter().collect::<Vec<_>>(), ["acme", "acme"]);
}

#[tokio::test]
async fn fixed_bindings_hide_neither_a_requests_context_nor_the_subsystems() {
    let fixed = |tenant: Option<&str>| {
        let bindings = tenant.map(|tenant| Bindings::new().with(Tenant(tenant.into())));
        witness().layer(ContextLayer::new(bindings.unwrap_or_default())).layer(tenant_from_query())
    };
    let running = serve(fixed(None)).await;
    assert_eq!(client::get(running.address, "/?acme").await, thrice("acme+storage"));
    let running = serve(fixed(Some("inner"))).await;
    assert_eq!(client::get(running.address, "/?acme").await, thrice("inner+storage"));
}
