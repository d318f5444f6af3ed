//! Who gets the newsletter.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use sqlx::SqlitePool;

use crate::api::QueryFailed;

pub fn router(db: SqlitePool) -> Router {
    Router::new()
        .route("/subscribers", get(list).post(subscribe))
        .route("/subscribers/{id}/confirm", post(confirm))
        .with_state(db)
}

#[derive(Deserialize)]
struct NewSubscriber {
    email: String,
}

async fn subscribe(
    State(db): State<SqlitePool>,
    Json(NewSubscriber { email }): Json<NewSubscriber>,
) -> Result<Response, QueryFailed> {
    if !email.contains('@') {
        return Ok((StatusCode::UNPROCESSABLE_ENTITY, "an address needs an @").into_response());
    }
    let mut transaction = db.begin().await?;
    let insert = "INSERT INTO subscribers (email) VALUES (?) ON CONFLICT DO NOTHING RETURNING id";
    let id = sqlx::query_scalar(insert).bind(&email).fetch_optional(&mut *transaction).await?;
    let Some::<i64>(id) = id else { return Ok(StatusCode::CONFLICT.into_response()) };
    let enqueue = "INSERT INTO outbox (recipient, text) VALUES (?, 'Please confirm.')";
    sqlx::query(enqueue).bind(&email).execute(&mut *transaction).await?;
    transaction.commit().await?;
    Ok((StatusCode::CREATED, Json(id)).into_response())
}

async fn confirm(
    State(db): State<SqlitePool>,
    Path(id): Path<i64>,
) -> Result<StatusCode, QueryFailed> {
    let update = sqlx::query("UPDATE subscribers SET confirmed = 1 WHERE id = ?").bind(id);
    let is_known = update.execute(&db).await?.rows_affected() > 0;
    Ok(if is_known { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

async fn list(State(db): State<SqlitePool>) -> Result<Json<Vec<String>>, QueryFailed> {
    let emails = sqlx::query_scalar("SELECT email FROM subscribers ORDER BY id");
    Ok(Json(emails.fetch_all(&db).await?))
}

#[derive(Deserialize)]
pub struct PurgeSettings {
    /// A cron expression, in UTC.
    pub schedule: String,
    after_days: u32,
}

/// Forgets those who never confirmed.
pub async fn purge(db: &SqlitePool, settings: &PurgeSettings) -> sqlx::Result<()> {
    let old =
        "DELETE FROM subscribers WHERE NOT confirmed AND created_at <= unixepoch() - ? * 86400";
    let purged = sqlx::query(old).bind(settings.after_days).execute(db).await?.rows_affected();
    tracing::info!(purged, "purged unconfirmed subscribers");
    Ok(())
}
