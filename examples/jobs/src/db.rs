//! The connections to PostgreSQL.

use std::io;
use std::time::Duration;

use kernel::prelude::*;
use sqlx::migrate::Migrator;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Connection, PgConnection, PgPool, Postgres};

use crate::config::DbConfig;

pub static MIGRATIONS: Migrator = sqlx::migrate!();

/// The server ends a statement at `db.timeout`. One that has said nothing this much later is gone.
const ANSWER_MARGIN: Duration = Duration::from_secs(1);

pub struct Db {
    pool: PgPool,
    url: String,
    timeout: Duration,
}

// Not `restart`: a pool replaces its broken connections, so an outage needs only the check.
#[subsystem(retry)]
impl Db {
    async fn new(config: &DbConfig) -> kernel::Result<Self> {
        let timeout = config.timeout;
        let pool = PgPoolOptions::new()
            .max_connections(config.connections.get().into())
            .acquire_timeout(Duration::from_secs(2))
            .after_connect(move |connection, _| Box::pin(limit_statements(connection, timeout)))
            .connect_lazy(&config.url)?;
        let db = Self { pool, url: config.url.clone(), timeout };
        // The pool would report a refused connection as a timeout, and hide the cause.
        db.connect().await?.close().await?;
        Ok(db)
    }

    /// A connection outside the pool, whose statements have no deadline.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        self.in_time(PgConnection::connect(&self.url)).await
    }

    /// Runs a statement under the deadline. After a failover, the old server may never answer.
    pub async fn run<T>(
        &self,
        statement: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let mut busy = Busy(Some(self.pool.acquire().await?));
        let value = self.in_time(statement(busy.0.as_mut().expect("it was just set"))).await?;
        drop(busy.0.take());
        Ok(value)
    }

    /// How long the server has to answer.
    pub fn deadline(&self) -> Duration {
        self.timeout + ANSWER_MARGIN
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, "the database did not answer");
        tokio::time::timeout(self.deadline(), work).await.map_err(late)?
    }

    pub async fn migrate(&self) -> kernel::Result<()> {
        Ok(MIGRATIONS.run(&mut self.connect().await?).await?)
    }

    #[check("1s", timeout = "3s")]
    async fn ping(&self) -> sqlx::Result<()> {
        self.run(async |connection| connection.ping().await).await
    }

    #[stop]
    async fn close(&self) {
        self.pool.close().await;
    }
}

/// Has the server end a statement that is late, or whose client has gone.
async fn limit_statements(connection: &mut PgConnection, timeout: Duration) -> sqlx::Result<()> {
    let sql = "
        select set_config('statement_timeout', $1, false),
            set_config('client_connection_check_interval', '1s', false)";
    sqlx::query(sql).bind(timeout.as_millis().to_string()).execute(connection).await.map(drop)
}

/// Closes a connection whose statement failed or was dropped. The pool would wait for its answer,
/// without a deadline, before it lent the connection's place again.
struct Busy(Option<PoolConnection<Postgres>>);

impl Drop for Busy {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}
