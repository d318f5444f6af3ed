//! Routes that report on a kernel.

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use super::stall::Progress;
use crate::Handle;

/// What the routes report on.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) handle: Handle,
    pub(super) progress: Progress,
}

/// `GET /livez` and `GET /readyz`, which answer 200 or 503 and name no subsystem and no cause.
///
/// Merge them into the application's router, or see [`Builder::probes`](crate::Builder::probes) for
/// a listener that also answers during the boot and the shutdown.
///
/// ```
/// # fn routes(handle: kernel::Handle) -> axum::Router {
/// axum::Router::new().merge(kernel::http::probes(handle))
/// # }
/// ```
pub fn probes<S: Clone + Send + Sync + 'static>(handle: Handle) -> Router<S> {
    // Served by the application's own workers, so an answer is proof of progress.
    Subject { handle, progress: Progress::default() }.probes()
}

/// `GET /health`, `GET /plan` and `GET /tasks`, as JSON.
///
/// They show error texts, source locations and clients' addresses, and check no credentials: serve
/// them only where the public cannot reach.
///
/// ```
/// # fn routes(handle: kernel::Handle) -> axum::Router {
/// axum::Router::new().nest("/debug", kernel::http::details(handle))
/// # }
/// ```
pub fn details<S: Clone + Send + Sync + 'static>(handle: Handle) -> Router<S> {
    Subject { handle, progress: Progress::default() }.details()
}

impl Subject {
    pub(super) fn probes<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        Router::new().route("/livez", get(live)).route("/readyz", get(ready)).with_state(self)
    }

    pub(super) fn details<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        Router::new()
            .route("/health", get(health))
            .route("/plan", get(plan))
            .route("/tasks", get(async |State(of): State<Subject>| json(&of.handle.tasks())))
            .with_state(self)
    }
}

async fn live(State(Subject { handle, progress }): State<Subject>) -> Response {
    status(!progress.is_stalled() && handle.health_changes().borrow().is_live(), "not live\n")
}

async fn ready(State(Subject { handle, progress }): State<Subject>) -> Response {
    status(!progress.is_stalled() && handle.health_changes().borrow().is_ready(), "not ready\n")
}

async fn health(State(Subject { handle, progress }): State<Subject>) -> Response {
    if !progress.is_stalled() {
        return json(&handle.health());
    }
    let mut health = serde_json::json!(handle.health());
    health["live"] = false.into();
    health["ready"] = false.into();
    health["cause"] = "the runtime makes no progress".into();
    json(&health)
}

async fn plan(State(Subject { handle, .. }): State<Subject>) -> Response {
    match handle.plan() {
        Some(plan) => {
            respond(StatusCode::OK, JSON, crate::report::PlanReport::new(&plan).to_json())
        }
        None => respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, "no plan yet\n"),
    }
}

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";

fn status(good: bool, otherwise: &'static str) -> Response {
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
