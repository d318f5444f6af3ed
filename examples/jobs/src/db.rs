//! The connections to PostgreSQL.

use std::time::Duration;

use kernel::prelude::*;
use sqlx::migrate::Migrator;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Connection, PgConnection, PgPool};

use crate::config::DbConfig;

pub static MIGRATIONS: Migrator = sqlx::migrate!();

pub struct Db {
    pub pool: PgPool,
}

// Not `restart`: a pool replaces its broken connections, so an outage needs only the check.
#[subsystem(retry)]
impl Db {
    async fn new(config: &DbConfig) -> kernel::Result<Self> {
        // The pool would report a refused connection as a timeout, and hide the cause.
        PgConnection::connect(&config.url).await?.close().await?;
        let pool = PgPoolOptions::new()
            .max_connections(config.connections.get().into())
            .acquire_timeout(Duration::from_secs(2))
            .connect_lazy(&config.url)?;
        Ok(Self { pool })
    }

    pub async fn migrate(&self) -> kernel::Result<()> {
        // Detached, so that closing the pool does not wait for a statement that was interrupted.
        Ok(MIGRATIONS.run(&mut self.pool.acquire().await?.detach()).await?)
    }

    #[check("1s", timeout = "3s")]
    async fn ping(&self) -> sqlx::Result<()> {
        self.pool.acquire().await?.ping().await
    }

    #[stop]
    async fn close(&self) {
        self.pool.close().await;
    }
}
