//! Placing orders and reading them back.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::order::{Basket, Item, Order, OrderEvent, OrderId};
use crate::problem::Problem;
use crate::store::OrderStore;

type Store = Arc<dyn OrderStore>;

#[kernel::contribute(phase = Runtime)]
fn order_routes(store: Store) -> Router {
    Router::new()
        .route("/orders", post(place))
        .route("/orders/{id}", get(show))
        .route("/orders/{id}/history", get(history))
        .with_state(store)
}

fn no_such_order(id: OrderId) -> Problem {
    Problem::not_found(format!("no order has the id {id}"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    items: Vec<Item>,
}

async fn place(
    State(store): State<Store>,
    body: Result<Json<NewOrder>, JsonRejection>,
) -> Result<impl IntoResponse, Problem> {
    let id = store.place(Basket::new(body?.0.items)?).await?;
    let location = [(header::LOCATION, format!("/orders/{id}"))];
    Ok((StatusCode::CREATED, location, Json(json!({ "id": id }))))
}

async fn show(
    State(store): State<Store>,
    id: Result<Path<OrderId>, PathRejection>,
) -> Result<Json<Order>, Problem> {
    let Path(id) = id?;
    store.order(id).await?.map(Json).ok_or_else(|| no_such_order(id))
}

#[derive(Serialize)]
struct History {
    order: Order,
    events: Vec<OrderEvent>,
}

/// Both reads run at once. If one fails, or the client leaves, the other is cancelled.
async fn history(
    State(store): State<Store>,
    id: Result<Path<OrderId>, PathRejection>,
) -> Result<Json<History>, Problem> {
    let Path(id) = id?;
    let (order, events) = kernel::scope(async |s| {
        let (for_order, for_events) = (store.clone(), store.clone());
        let order = s.fork(async move { for_order.order(id).await });
        let events = s.fork(async move { for_events.history(id).await });
        Ok((order.await, events.await))
    })
    .await?;
    Ok(Json(History { order: order.ok_or_else(|| no_such_order(id))?, events }))
}
