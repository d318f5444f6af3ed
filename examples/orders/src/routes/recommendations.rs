//! What is bought together. The only route that needs `Graph`.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use kernel::prelude::*;

use super::Routes;
use crate::graph::{Graph, GraphContext};
use crate::index::Companion;
use crate::problem::Problem;

const LIMIT: usize = 10;

/// It only `wants` the graph, so that without one the route says 503 and not 404.
#[subsystem(phase = Runtime, wants = [Graph], contributes = [Routes])]
struct RecommendationRoutes;

impl Lifecycle for RecommendationRoutes {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let router = Router::new()
            .route("/products/{sku}/bought-together", get(bought_together))
            .with_state(cx.maybe::<Graph>().cloned());
        cx.contribute(Routes::new(router));
        Ok(())
    }
}

async fn bought_together(
    State(graph): State<Option<GraphContext>>,
    sku: Result<Path<String>, PathRejection>,
) -> Result<Json<Vec<Companion>>, Problem> {
    let Path(sku) = sku?;
    let graph = graph.ok_or_else(|| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "recommendations are unavailable")
    })?;
    Ok(Json(graph.index.read().await.companions(&sku, LIMIT)))
}
