//! Routes that report on a kernel.

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use crate::Handle;

/// `GET /livez` and `GET /readyz`, which answer 200 or 503 and name no subsystem and no cause.
///
/// Merge them into the application's router, or see [`Builder::probes`](crate::Builder::probes) for
/// a listener that also answers during the boot and the shutdown.
pub fn probes<S: Clone + Send + Sync + 'static>(handle: Handle) -> Router<S> {
    Router::new().route("/livez", get(live)).route("/readyz", get(ready)).with_state(handle)
}

/// `GET /health`, `GET /plan` and `GET /tasks`, as JSON.
///
/// They show error texts, source locations and clients' addresses, and check no credentials: serve
/// them only where the public cannot reach.
pub fn details<S: Clone + Send + Sync + 'static>(handle: Handle) -> Router<S> {
    Router::new()
        .route("/health", get(async |State(handle): State<Handle>| json(&handle.health())))
        .route("/plan", get(plan))
        .route("/tasks", get(async |State(handle): State<Handle>| json(&handle.tasks())))
        .with_state(handle)
}

async fn live(State(handle): State<Handle>) -> Response {
    verdict(handle.health_changes().borrow().is_live(), "not live\n")
}

async fn ready(State(handle): State<Handle>) -> Response {
    verdict(handle.health_changes().borrow().is_ready(), "not ready\n")
}

async fn plan(State(handle): State<Handle>) -> Response {
    match handle.plan() {
        Some(plan) => {
            respond(StatusCode::OK, JSON, crate::report::PlanReport::new(&plan).to_json())
        }
        None => respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, "no plan yet\n"),
    }
}

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";

fn verdict(good: bool, otherwise: &'static str) -> Response {
    if good {
        respond(StatusCode::OK, TEXT, "ok\n")
    } else {
        respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, otherwise)
    }
}

fn json(value: &impl serde::Serialize) -> Response {
    match serde_json::to_string(value) {
        Ok(text) => respond(StatusCode::OK, JSON, text),
        Err(error) => respond(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (status, headers, body).into_response()
}
