//! The SQLite database.

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

#[derive(serde::Deserialize)]
pub struct DatabaseSettings {
    url: String,
    max_connections: u32,
}

pub async fn connect(settings: &DatabaseSettings) -> sqlx::Result<SqlitePool> {
    let options: SqliteConnectOptions = settings.url.parse()?;
    let options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
    SqlitePoolOptions::new().max_connections(settings.max_connections).connect_with(options).await
}

pub async fn ping(db: &SqlitePool) -> sqlx::Result<()> {
    sqlx::query("SELECT 1").execute(db).await.map(drop)
}
