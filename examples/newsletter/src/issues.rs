//! Publishing an issue of the newsletter.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use sqlx::SqlitePool;

use crate::api::QueryFailed;

pub fn router(db: SqlitePool) -> Router {
    Router::new().route("/issues", post(publish)).with_state(db)
}

/// Queues the text for every confirmed subscriber, and answers with their number.
async fn publish(
    State(db): State<SqlitePool>,
    text: String,
) -> Result<(StatusCode, Json<u64>), QueryFailed> {
    let enqueue =
        "INSERT INTO outbox (recipient, text) SELECT email, ? FROM subscribers WHERE confirmed";
    let queued = sqlx::query(enqueue).bind(text).execute(&db).await?.rows_affected();
    Ok((StatusCode::ACCEPTED, Json(queued)))
}
