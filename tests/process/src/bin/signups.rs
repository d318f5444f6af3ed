//! A service made of functions alone: a pool, routes, layers, a worker and a nightly job.

use std::sync::Arc;

use axum::{Router, extract::State, http::StatusCode, routing::post};
use kernel::http::{Layers, Web};
use kernel::prelude::*;
// Both are sqlx's `Pool`, and this one needs no server.
use sqlx::SqlitePool as PgPool;
use tokio::sync::Notify;
use tower_http::{cors::CorsLayer, trace::TraceLayer};

#[config(section = "database")]
#[derive(serde::Deserialize)]
struct Database {
    url: String,
}

#[subsystem(retry, stop = PgPool::close)]
async fn pool(config: &Database) -> sqlx::Result<PgPool> {
    PgPool::connect(&config.url).await
}

#[kernel::contribute]
fn routes(db: PgPool, mailer: Arc<Mailer>) -> Router {
    Router::new().route("/signup", post(signup)).with_state((db, mailer))
}

#[kernel::contribute]
fn middleware() -> Layers {
    Layers::new().layer(CorsLayer::permissive()).layer(TraceLayer::new_for_http())
}

#[kernel::task(restart)]
async fn deliver(db: &PgPool, mailer: &Mailer, stopping: kernel::Stopping) -> kernel::Result<()> {
    loop {
        tokio::select! {
            () = mailer.due.notified() => {}
            () = stopping.requested() => return Ok(()),
        }
        let unsent = "UPDATE signups SET sent = 1 WHERE NOT sent RETURNING email";
        for email in sqlx::query_scalar::<_, String>(unsent).fetch_all(db).await? {
            println!("mail to {email}");
        }
    }
}

#[kernel::cron("0 3 * * *")]
async fn purge(db: &PgPool) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM signups WHERE sent").execute(db).await.map(drop)
}

fn main() -> ExitCode {
    Kernel::service("shop")
        .config_file("config/base.yaml")
        .env_alias("DATABASE_URL", "database.url")
        .with::<Web>()
        .main()
}

struct Mailer {
    due: Notify,
}

#[subsystem]
async fn mailer(db: &PgPool) -> sqlx::Result<Mailer> {
    let table = "CREATE TABLE IF NOT EXISTS signups (email TEXT, sent INTEGER DEFAULT 0)";
    sqlx::query(table).execute(db).await?;
    Ok(Mailer { due: Notify::new() })
}

async fn signup(State((db, mailer)): State<(PgPool, Arc<Mailer>)>, email: String) -> StatusCode {
    let insert = sqlx::query("INSERT INTO signups (email) VALUES (?)").bind(email);
    if insert.execute(&db).await.is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    mailer.due.notify_one();
    StatusCode::CREATED
}
