//! tower-http's layers answer through `Layers` as they do on one axum router.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{MatchedPath, Path, RawPathParams, Request};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{StatusCode, Uri};
use kernel::http::Layers;
use tower_http::compression::CompressionLayer;
use tower_http::cors::CorsLayer;
use tower_http::request_id::{
    MakeRequestId, PropagateRequestIdLayer, RequestId, SetRequestIdLayer,
};
use tower_http::timeout::TimeoutLayer;
use tower_http::trace::TraceLayer;

use super::answer::ask;
use super::site;
use crate::client::{Client, VERSIONS};

#[derive(Clone)]
struct IdFromPath;

impl MakeRequestId for IdFromPath {
    fn make_request_id<B>(&mut self, request: &http::Request<B>) -> Option<RequestId> {
        Some(RequestId::new(request.uri().path().parse().unwrap()))
    }
}

/// What a trace layer has seen of routes and statuses.
type Traced = Arc<Mutex<Vec<String>>>;

/// Tells in a header what a route layer sees.
async fn witness(params: RawPathParams, request: Request, next: Next) -> Response {
    let seen =
        format!("{:?} {params:?} {}", request.extensions().get::<MatchedPath>(), request.uri());
    ([("x-seen", seen)], next.run(request).await).into_response()
}

/// The same calls, on a `Router` or on `Layers`.
macro_rules! with_tower_http {
    ($target:expr, $traced:expr) => {{
        let (spans, responses): (Traced, Traced) = ($traced.clone(), $traced.clone());
        let trace = TraceLayer::new_for_http()
            .make_span_with(move |request: &Request| {
                let route = request.extensions().get::<MatchedPath>();
                spans.lock().unwrap().push(format!("{} {route:?}", request.method()));
                tracing::Span::none()
            })
            .on_response(move |response: &Response, _, _: &tracing::Span| {
                responses.lock().unwrap().push(response.status().to_string());
            });
        let limit = Duration::from_millis(50);
        $target
            .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, limit))
            .route_layer(from_fn(witness))
            .layer(CompressionLayer::new())
            .layer(CorsLayer::permissive())
            .layer(PropagateRequestIdLayer::x_request_id())
            .layer(trace)
            .layer(SetRequestIdLayer::x_request_id(IdFromPath))
    }};
}

fn users() -> Router {
    let item = async |Path((user, id)): Path<(String, u32)>, route: MatchedPath, uri: Uri| {
        format!("item {id} of {user} at {} as {uri}", route.as_str())
    };
    let items = Router::new().route("/items/{id}", get(item)).fallback(async || "no item");
    let service = Router::new().route("/{user}/{id}", get(item));
    Router::new().nest("/users/{user}", items).nest_service("/service", service)
}

fn pages() -> Router {
    Router::new()
        .route("/long", get(async || "long ".repeat(1000)))
        .route("/empty", post(async || StatusCode::NO_CONTENT))
        .route("/never", get(std::future::pending::<()>))
}

#[tokio::test]
async fn tower_https_layers_answer_as_they_do_on_a_merged_router() {
    for fallback in [Router::new(), Router::new().fallback(async || "anything")] {
        let pages = pages().merge(fallback);
        let (ours, theirs) = (Traced::default(), Traced::default());
        let merged: Router = with_tower_http!(users().merge(pages.clone()), theirs);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let axum = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, merged).into_future());
        let traced = ours.clone();
        let planned = site(|_| users(), move || pages.clone());
        let (web, _controls) =
            planned.boot_behind(move |_| with_tower_http!(Layers::new(), traced)).await;

        let preflight = [("origin", "https://a"), ("access-control-request-method", "GET")];
        let (plain, gzip) = (&[][..], &[("accept-encoding", "gzip"), ("x-request-id", "7")][..]);
        for version in VERSIONS {
            for (line, headers, status) in [
                ("GET /users/ada/items/7?x=1", plain, Some(200)),
                ("GET /users/a%20b/items/seven", plain, Some(400)),
                ("HEAD /users/ada/items/7", plain, Some(200)),
                ("GET /users/ada/other", plain, Some(200)),
                ("GET /service/ada/7", plain, Some(200)),
                ("HEAD /service/ada/7", plain, Some(200)),
                ("GET /service/nothing", plain, Some(404)),
                ("GET /long", gzip, Some(200)),
                ("HEAD /long", gzip, Some(200)),
                ("POST /empty", plain, Some(204)),
                ("PUT /long", plain, Some(405)),
                ("GET /never", plain, Some(408)),
                ("GET /nope", gzip, None),
                ("OPTIONS /long", &preflight, Some(200)),
                ("OPTIONS /nope", &preflight, Some(200)),
            ] {
                let ask = async |at| Client::connect(at, version).await.ask(line, headers).await;
                let answer = ask(web.address).await;
                assert_eq!(answer, ask(axum).await, "{line} over {version:?}");
                assert_eq!(answer.status, status.unwrap_or(answer.status), "{line}");
                assert_eq!(answer.header("access-control-allow-origin"), Some("*"), "{line}");
            }
        }
        assert_eq!(
            ask(web.address, "GET /long", gzip).await.header("content-encoding"),
            Some("gzip")
        );
        ask(axum, "GET /long", gzip).await;
        assert_eq!(*ours.lock().unwrap(), *theirs.lock().unwrap());
        assert_eq!(ours.lock().unwrap().len(), 2 * 31);
    }
}
