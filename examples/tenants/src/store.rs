//! One tenant's SQLite file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail};
use kernel::prelude::*;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

use crate::config::Config;
use crate::tenant::Tenant;

pub struct Folder(PathBuf);

/// Global, so that a bad path fails the boot rather than each tenant.
#[subsystem]
async fn folder(config: &Config) -> kernel::Result<Folder> {
    let path = config.data.to_path_buf();
    let created = tokio::fs::create_dir_all(&path).await;
    created.map_err(|error| anyhow!("cannot create {}: {error}", path.display()))?;
    Ok(Folder(path))
}

#[derive(serde::Serialize, sqlx::FromRow)]
pub struct Note {
    pub id: i64,
    pub text: String,
}

pub struct Store {
    db: SqlitePool,
    retention: Option<Duration>,
}

#[subsystem(per = Tenant)]
impl Store {
    async fn new(tenant: &Tenant, folder: &Folder, config: &Config) -> kernel::Result<Self> {
        // The prefix keeps a name such as `nul` from meaning a device on Windows.
        let path = folder.0.join(format!("tenant-{tenant}.db"));
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal);
        let db = SqlitePoolOptions::new().max_connections(1).connect_lazy_with(options);
        if let Err(error) = sqlx::migrate!().run(&db).await {
            db.close().await;
            bail!("cannot open {}: {error}", path.display());
        }
        Ok(Self { db, retention: config.retention })
    }

    #[every("1m")]
    async fn expire(&self) -> sqlx::Result<()> {
        let Some(retention) = self.retention else { return Ok(()) };
        let delete = sqlx::query("DELETE FROM notes WHERE written_at < unixepoch() - ?");
        delete.bind(retention.as_secs_f64()).execute(&self.db).await.map(drop)
    }

    #[stop]
    async fn close(&self) {
        self.db.close().await;
    }

    /// Returns the note's id once it is on disk.
    pub async fn add(&self, text: &str) -> sqlx::Result<i64> {
        let insert = sqlx::query("INSERT INTO notes (text) VALUES (?)").bind(text);
        Ok(insert.execute(&self.db).await?.last_insert_rowid())
    }

    pub async fn notes_after(&self, id: i64) -> sqlx::Result<Vec<Note>> {
        let select = "SELECT id, text FROM notes WHERE id > ? ORDER BY id LIMIT 100";
        sqlx::query_as(select).bind(id).fetch_all(&self.db).await
    }

    /// The oldest note that `webhook` has not accepted.
    pub async fn next_for(&self, webhook: &str) -> sqlx::Result<Option<Note>> {
        let select = "SELECT id, text FROM notes
            WHERE id > coalesce((SELECT note FROM forwarded WHERE webhook = ?), 0)
            ORDER BY id LIMIT 1";
        sqlx::query_as(select).bind(webhook).fetch_optional(&self.db).await
    }

    pub async fn mark_forwarded(&self, webhook: &str, id: i64) -> sqlx::Result<()> {
        let replace = sqlx::query("REPLACE INTO forwarded (webhook, note) VALUES (?, ?)");
        replace.bind(webhook).bind(id).execute(&self.db).await.map(drop)
    }
}
