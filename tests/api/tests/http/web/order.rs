//! Routers are merged in the order of their subsystems' names, and no answer shows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{any, get, options, post, put};
use http::{HeaderValue, StatusCode};
use tonic::service::Routes;
use tower_http::cors::CorsLayer;

use super::answer::{Answer, ask};
use super::{blog_routes, shop_routes, site};

/// The answer, which must be the same whichever router comes first.
async fn either_way(one: &Router, other: &Router, line: &str, headers: &[(&str, &str)]) -> Answer {
    let answer = async |shop: Router, blog: Router| {
        let running = site(move |_| shop.clone(), move || blog.clone()).boot().await;
        ask(running.address, line, headers).await
    };
    let first = answer(one.clone(), other.clone()).await;
    assert_eq!(first, answer(other.clone(), one.clone()).await, "{line}");
    first
}

fn locked(router: Router) -> Router {
    router.layer(map_response(async |_: Response| StatusCode::UNAUTHORIZED))
}

fn at(path: &str, methods: axum::routing::MethodRouter) -> Router {
    Router::new().route(path, methods)
}

#[tokio::test]
async fn an_unknown_path_meets_the_layers_of_none_of_several_routers() {
    let admin = locked(at("/admin", get(async || "")));
    assert_eq!(either_way(&admin, &blog_routes(), "GET /nope", &[]).await.status, 404);
    assert_eq!(either_way(&admin, &blog_routes(), "GET /admin", &[]).await.status, 401);
}

#[tokio::test]
async fn an_unknown_path_meets_the_layers_of_the_only_router() {
    let input = super::Site {
        shop: Box::new(|shop| locked(shop_routes(shop))),
        blog: Box::new(Router::new),
        log: Default::default(),
        may_build: tokio::sync::watch::channel(true).1,
        shops_built: AtomicU32::new(0),
    };
    let app = super::web().select::<super::Shop>().input(input).boot().await.unwrap();
    assert_eq!(ask(super::address_of(&app).await.unwrap(), "GET /nope", &[]).await.status, 401);
}

#[tokio::test]
async fn a_missing_method_meets_a_routers_layers_only_if_the_path_is_all_its_own() {
    let admin = locked(at("/both", post(async || "")).route("/admin", get(async || "")));
    let public = at("/both", get(async || ""));
    let shared = either_way(&admin, &public, "PUT /both", &[]).await;
    assert_eq!((shared.status, shared.header("allow")), (405, Some("GET,HEAD,POST")));
    assert_eq!(either_way(&admin, &public, "PUT /admin", &[]).await.status, 401);

    let custom = public.method_not_allowed_fallback(async || StatusCode::IM_A_TEAPOT);
    assert_eq!(either_way(&admin, &custom, "PUT /both", &[]).await.status, 418);
}

#[tokio::test]
async fn a_preflight_goes_to_the_router_that_has_the_method_it_asks_about() {
    let cors = |origin| CorsLayer::new().allow_origin(HeaderValue::from_static(origin));
    let reader = at("/item", get(async || "")).layer(cors("https://reader"));
    let writer = at("/item", put(async || "")).layer(cors("https://writer"));
    let rest = at("/item", any(async || "")).layer(cors("https://rest"));
    let explicit = at("/item", options(async || "")).layer(cors("https://explicit"));
    for (other, method, origin) in [
        (&writer, "GET", Some("https://reader")),
        (&writer, "PUT", Some("https://writer")),
        (&writer, "DELETE", None),
        (&rest, "GET", Some("https://reader")),
        (&rest, "PUT", Some("https://rest")),
        (&explicit, "GET", Some("https://explicit")),
    ] {
        let headers = [("origin", "https://a"), ("access-control-request-method", method)];
        let answer = either_way(&reader, other, "OPTIONS /item", &headers).await;
        assert_eq!(answer.header("access-control-allow-origin"), origin, "{method}");
    }
}

#[tokio::test]
async fn a_fallback_beside_tonics_is_called_by_real_requests_alone() {
    let calls = Arc::new(AtomicU32::new(0));
    let counted = calls.clone();
    let fallback = async move || counted.fetch_add(1, Ordering::Relaxed).to_string();
    let grpc = || Routes::new(tonic_health::server::health_reporter().1).into_axum_router();
    let tonic = locked(grpc());
    let shop = move |shop| shop_routes(shop).fallback(fallback.clone());
    let running = site(shop, move || tonic.clone()).boot().await;
    running.restart_shop().await;
    assert_eq!(calls.load(Ordering::Relaxed), 0);
    assert_eq!(ask(running.address, "GET /nope", &[]).await.body, "0");
}

#[tokio::test]
async fn a_fallback_that_may_not_be_tonics_is_never_dropped_in_silence() {
    let grpc = || Routes::new(tonic_health::server::health_reporter().1).into_axum_router();
    let mixed = grpc().route("/page", get(async || "")).fallback(async || "mine");
    for router in [mixed, grpc().fallback_service(get(async || "mine"))] {
        assert_eq!(either_way(&router, &blog_routes(), "GET /nope", &[]).await.body, "mine");
        let other = || blog_routes().fallback(async || "");
        let error = site(move |_| router.clone(), other).boot_error().await;
        assert!(error.contains("both have a fallback"), "{error}");
    }
}
