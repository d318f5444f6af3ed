//! What is bought together. The only route that needs `Graph`.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use kernel::Wanted;

use crate::graph::Graph;
use crate::index::Companion;
use crate::problem::Problem;

const LIMIT: usize = 10;

/// The graph is only `Wanted`, so that without one the route says 503 and not 404.
#[kernel::contribute(phase = Runtime)]
fn recommendation_routes(graph: Wanted<Graph>) -> Router {
    Router::new().route("/products/{sku}/bought-together", get(bought_together)).with_state(graph)
}

async fn bought_together(
    State(graph): State<Wanted<Graph>>,
    sku: Result<Path<String>, PathRejection>,
) -> Result<Json<Vec<Companion>>, Problem> {
    let Path(sku) = sku?;
    let graph = graph.get().ok_or_else(|| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "recommendations are unavailable")
    })?;
    Ok(Json(graph.index.read().await.companions(&sku, LIMIT)))
}
