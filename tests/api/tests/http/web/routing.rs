//! Which router gets a request, and what happens when two want it.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Path};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use http::StatusCode;
use kernel::http::Web;
use kernel::prelude::*;

use super::{Shop, address_of, blog_routes, shop_routes, site, web};
use crate::client::{self, Client, VERSIONS, Version, ok, send_raw, until_closed, until_refused};

#[tokio::test]
async fn the_routers_of_both_forms_share_one_port_until_the_shutdown() {
    let running = site(shop_routes, blog_routes).boot().await;
    for version in VERSIONS {
        let mut client = Client::connect(running.address, version).await;
        assert_eq!(client.get("/shop").await.unwrap(), ok("shop 1"));
        assert_eq!(client.get("/blog").await.unwrap(), ok("blog"));
        assert_eq!(client.get("/neither").await.unwrap().0, 404);
    }
    running.shut_down_promptly().await;
    until_refused(running.address).await;
}

#[test]
fn web_is_not_registered() {
    let names: Vec<_> = kernel_core::registered().iter().map(|node| node.name).collect();
    assert!(names.contains(&"Shop"));
    assert!(!names.contains(&"Web") && !names.contains(&"WebConfig"), "{names:?}");
}

#[tokio::test]
async fn requests_are_matched_as_by_one_merged_router() {
    let shop = |_| {
        let item = async |Path((user, id)): Path<(String, u32)>| format!("item {id} of {user}");
        let items = Router::new().route("/items/{id}", get(item)).fallback(async || "no item");
        Router::new()
            .nest("/users/{user}", items)
            .route("/pages/{name}", get(async || "any page"))
            .route("/both", get(async || "read"))
    };
    let blog = || {
        Router::new()
            .route("/pages/about", get(async || "about"))
            .route("/both", post(async || "written"))
            .fallback(async || "anything else")
    };
    let running = site(shop, blog).boot().await;
    for (path, body) in [
        ("/users/ada/items/7", "item 7 of ada"),
        ("/users/ada/other", "no item"),
        ("/pages/about", "about"),
        ("/pages/terms?lang=en", "any page"),
        ("/both", "read"),
        ("/", "anything else"),
    ] {
        assert_eq!(client::get(running.address, path).await, ok(body), "{path}");
    }
    let answer_to = async |method: &str| {
        let request = format!("{method} /both HTTP/1.0\r\n\r\n");
        let stream = send_raw(running.address, request.as_bytes()).await;
        String::from_utf8(until_closed(stream).await).unwrap()
    };
    assert!(answer_to("POST").await.ends_with("written"));
    assert!(answer_to("HEAD").await.contains("content-length: 4\r\n"));
    let refused = answer_to("PUT").await;
    assert!(refused.contains(" 405 ") && refused.contains("allow: GET,HEAD,POST"), "{refused}");
}

#[tokio::test]
async fn a_layer_applies_to_its_own_router_only() {
    let forbid = map_response(async |_: Response| StatusCode::FORBIDDEN);
    let running = site(shop_routes, move || blog_routes().layer(forbid.clone())).boot().await;
    assert_eq!(client::get(running.address, "/blog").await.0, 403);
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 1"));
}

#[tokio::test]
async fn a_handler_sees_the_peer_and_the_contexts_of_its_own_contributor() {
    let look = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| {
        format!("{} {}", peer.ip(), Shop::try_current().is_ok())
    };
    let at = move |path| Router::new().route(path, get(look));
    let running = site(move |_| at("/shop"), move || at("/blog")).boot().await;
    assert_eq!(client::get(running.address, "/shop").await, ok("127.0.0.1 true"));
    assert_eq!(client::get(running.address, "/blog").await, ok("127.0.0.1 false"));
}

#[tokio::test]
async fn a_handler_that_panics_takes_nothing_with_it() {
    let shop = |shop: Arc<Shop>| {
        let held = shop.clone();
        let bug = async move || assert_eq!(held.generation, 0, "a bug in a handler");
        shop_routes(shop).route("/bug", get(bug))
    };
    let running = site(shop, blog_routes).boot().await;
    for version in VERSIONS {
        Client::connect(running.address, version).await.get("/bug").await.unwrap_err();
    }
    assert_eq!(client::get(running.address, "/shop").await, ok("shop 1"));
    running.shut_down_promptly().await;
}

#[tokio::test]
async fn routers_that_clash_fail_the_boot_and_are_named() {
    let at = |path| Router::new().route(path, get(async || ""));
    let anything = || Router::new().fallback(async || "");
    for (shop, blog, problem) in [
        (at("/same"), at("/same"), "GET /same"),
        (at("/{id}"), at("/{name}"), "/{id}"),
        (anything(), anything(), "both have a fallback"),
    ] {
        let planned = site(move |_| shop.clone(), move || blog.clone());
        let log = planned.log.clone();
        let error = planned.boot_error().await;
        assert!(error.contains("the routers of `Blog` and `Shop` clash"), "{error}");
        assert!(error.contains(problem) && !error.contains("panic"), "{error}");
        assert_eq!(log.entries(), ["shop's task stopped", "shop closed"]);
    }
}

struct Twice;

#[subsystem(on_demand)]
impl Twice {
    fn new() -> Self {
        Self
    }

    #[contribute]
    fn one(&self) -> Router {
        Router::new().route("/twice", get(async || ""))
    }

    #[contribute]
    fn other(&self) -> Router {
        self.one()
    }
}

#[tokio::test]
async fn a_clash_names_the_two_at_fault_among_many() {
    let among_others = site(shop_routes, blog_routes).builder.select::<Twice>();
    let error = among_others.boot().await.unwrap_err().to_string();
    assert!(error.contains("two routers of `Twice` clash"), "{error}");

    let planned = site(shop_routes, || Twice.one()).builder.select::<Twice>();
    let error = planned.boot().await.unwrap_err().to_string();
    assert!(error.contains("the routers of `Blog` and `Twice` clash"), "{error}");
}

#[config(section = "admin")]
#[derive(serde::Deserialize)]
struct AdminConfig {
    #[serde(default)]
    enabled: bool,
}

struct Admin;

#[subsystem(on_demand, when = |config: &AdminConfig| config.enabled)]
impl Admin {
    fn new() -> Self {
        Self
    }

    #[contribute]
    fn routes(&self) -> Router {
        Router::new().route("/admin", get(async || "admin"))
    }
}

#[tokio::test]
async fn no_port_is_opened_when_every_role_with_routes_is_off() {
    let off = web().select::<Admin>().boot().await.unwrap();
    assert_eq!(address_of(&off).await, None);

    let on = web().select::<Admin>().set("admin.enabled", true).boot().await.unwrap();
    assert_eq!(client::get(address_of(&on).await.unwrap(), "/admin").await, ok("admin"));
}

#[tokio::test]
async fn with_no_router_at_all_every_path_is_not_found() {
    let app = web().boot().await.unwrap();
    let mut client = Client::connect(address_of(&app).await.unwrap(), Version::Http1).await;
    assert_eq!(client.get("/").await.unwrap().0, 404);
}

/// It is not `restart`, as one that registers the address with a directory would not be.
#[subsystem(phase = Runtime, on_demand)]
struct Announcer {
    #[inject]
    web: Arc<Web>,
}

#[tokio::test]
async fn a_dependent_of_web_is_not_affected_by_a_contributors_restart() {
    let mut planned = site(shop_routes, blog_routes);
    planned.builder = planned.builder.select::<Announcer>();
    let running = planned.boot().await;
    running.restart_shop().await;
    let announced = running.app.enter(async { Announcer::current().web.local_addr() }).await;
    assert_eq!(client::get(announced.unwrap(), "/shop").await, ok("shop 2"));
}
