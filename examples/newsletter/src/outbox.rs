//! The queue of mail to send. Each mail is sent at least once.

use std::time::Duration;

use sqlx::SqlitePool;

use crate::mail::Mailer;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Sends the oldest mail that is due, or waits a moment if there is none. A mail that the provider
/// does not take is put off, for twice as long each time and at most about an hour.
pub async fn deliver_next(db: &SqlitePool, mailer: &Mailer) -> sqlx::Result<()> {
    let due =
        "SELECT id, recipient, text FROM outbox WHERE due_at <= unixepoch() ORDER BY id LIMIT 1";
    let mail: Option<(i64, String, String)> = sqlx::query_as(due).fetch_optional(db).await?;
    let Some((id, recipient, text)) = mail else {
        tokio::time::sleep(POLL_INTERVAL).await;
        return Ok(());
    };
    let update = match mailer.send(&recipient, &text).await {
        Ok(()) => "DELETE FROM outbox WHERE id = ?",
        Err(error) => {
            tracing::warn!(id, error = %error.without_url(), "a mail was put off");
            "UPDATE outbox SET attempts = attempts + 1, \
             due_at = unixepoch() + (1 << min(attempts, 12)) WHERE id = ?"
        }
    };
    sqlx::query(update).bind(id).execute(db).await.map(drop)
}
