//! A service whose requests, forks, background work and periodic runs are traced.

mod telemetry;

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use kernel::Spawner;
use kernel::http::Web;
use kernel::prelude::*;
use tokio::time::sleep;
use tracing::instrument;

struct Orders(Spawner);

#[subsystem]
impl Orders {
    fn new(cx: &Start<Self>) -> Self {
        Self(cx.spawner())
    }

    #[contribute]
    fn routes(&self) -> Router {
        Router::new().route("/orders/{id}", post(place)).with_state(self.0.clone())
    }

    #[every("1s")]
    async fn expire(&self) {
        tracing::info!("expired the unpaid orders");
    }
}

async fn place(State(spawner): State<Spawner>, Path(id): Path<u64>) -> StatusCode {
    let placed = kernel::scope(async |scope| {
        scope.fork(reserve(id));
        scope.fork(charge(id));
        Ok(())
    });
    if placed.await.is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    spawner.background("confirm", send_mail(id));
    StatusCode::CREATED
}

#[instrument]
async fn reserve(id: u64) -> kernel::Result<()> {
    sleep(Duration::from_millis(5)).await;
    Ok(())
}

#[instrument]
async fn charge(id: u64) -> kernel::Result<()> {
    sleep(Duration::from_millis(20)).await;
    tracing::warn!("the card expires soon");
    Ok(())
}

#[instrument]
async fn send_mail(id: u64) -> kernel::Result<()> {
    sleep(Duration::from_millis(500)).await;
    Ok(())
}

fn main() -> ExitCode {
    Kernel::service("traces").tracing_layer(telemetry::layer).with::<Web>().main()
}
