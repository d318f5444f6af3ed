//! Every failure of every subsystem, on the real graph and a real database.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::ensure;
use kernel::prelude::*;
use kernel::testing::{Case, Outcome, Rehearsal};
use orders::TransportContext;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use crate::harness::{Client, Site};

#[tokio::test]
async fn the_service_survives_or_rolls_back_every_failure() {
    let site = Site::new();
    let database = site.path("orders.db").display().to_string();
    let accepted = AtomicU32::new(0);

    let report = Rehearsal::new(|| {
        orders::service()
            .env_vars([("ORDERS_DB__PATH", &*database), ("ORDERS_HTTP__ADDR", "127.0.0.1:0")])
    })
    .exercise(async |_: &Case| {
        let client = Client::new(TransportContext::current().addr.to_string());
        tokio::task::spawn_blocking(move || client.fulfilled(client.place(&["tea"]))).await?;
        accepted.fetch_add(1, Ordering::Relaxed);
        Ok(())
    })
    .check(async |_: &Outcome| {
        let mut db = SqliteConnectOptions::new().filename(&database).connect().await?;
        let count = sqlx::query_scalar("SELECT count(*) FROM orders");
        let stored: u32 = count.fetch_one(&mut db).await?;
        db.close().await?;
        ensure!(stored == accepted.load(Ordering::Relaxed), "an order was lost or doubled");
        Ok(())
    })
    .run()
    .await
    .unwrap();

    assert!(report.outcome("Graph:start:error").unwrap().came_up());
    assert!(!report.outcome("Persistence:start:error").unwrap().came_up());
}
