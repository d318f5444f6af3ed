//! Placing orders and reading them back.

use std::sync::Arc;

use axum::extract::Path;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use kernel::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Routes;
use crate::order::{Basket, Item, Order, OrderEvent, OrderId};
use crate::persistence::{Persistence, PersistenceContext};
use crate::problem::Problem;
use crate::store::OrderStore;

#[subsystem(phase = Runtime, depends_on = [Persistence], contributes = [Routes])]
struct OrderRoutes;

impl Lifecycle for OrderRoutes {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let router = Router::new()
            .route("/orders", post(place))
            .route("/orders/{id}", get(show))
            .route("/orders/{id}/history", get(history));
        cx.contribute(Routes::new(router));
        Ok(())
    }
}

fn store() -> Arc<dyn OrderStore> {
    PersistenceContext::with(|persistence| persistence.store.clone())
}

fn no_such_order(id: OrderId) -> Problem {
    Problem::not_found(format!("no order has the id {id}"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    items: Vec<Item>,
}

async fn place(body: Result<Json<NewOrder>, JsonRejection>) -> Result<impl IntoResponse, Problem> {
    let id = store().place(Basket::new(body?.0.items)?).await?;
    let location = [(header::LOCATION, format!("/orders/{id}"))];
    Ok((StatusCode::CREATED, location, Json(json!({ "id": id }))))
}

async fn show(id: Result<Path<OrderId>, PathRejection>) -> Result<Json<Order>, Problem> {
    let Path(id) = id?;
    store().order(id).await?.map(Json).ok_or_else(|| no_such_order(id))
}

#[derive(Serialize)]
struct History {
    order: Order,
    events: Vec<OrderEvent>,
}

/// Both reads run at once. If one fails, or the client leaves, the other is cancelled.
async fn history(id: Result<Path<OrderId>, PathRejection>) -> Result<Json<History>, Problem> {
    let Path(id) = id?;
    let (order, events) = kernel::scope(async |s| {
        // Nothing is passed in: each child finds the store in the context that it inherits.
        let order = s.fork(async move { store().order(id).await });
        let events = s.fork(async move { store().history(id).await });
        Ok((order.await, events.await))
    })
    .await?;
    Ok(Json(History { order: order.ok_or_else(|| no_such_order(id))?, events }))
}
