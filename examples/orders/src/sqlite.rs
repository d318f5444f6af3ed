//! The order store on embedded SQLite.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use kernel::prelude::*;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{SqliteConnection, SqlitePool};
use tokio::sync::watch;

use crate::config::Config;
use crate::order::{Basket, Item, Order, OrderEvent, OrderId, Status};
use crate::store::{OrderStore, Reply};

const PAGE: i64 = 256;
const READERS: u32 = 4;
/// How long a query waits for a connection, and then for another process's write.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct SqliteStore {
    /// One connection. SQLite has one writer at a time, and a queue is fairer than its busy loop.
    writer: SqlitePool,
    readers: SqlitePool,
    writes: watch::Sender<()>,
    /// Set by a write that fails, and cleared by a check that can write.
    write_failed: AtomicBool,
}

#[subsystem(name = "Persistence", implements = [dyn OrderStore])]
impl SqliteStore {
    /// Dependents are built after this, so they find the schema up to date.
    async fn new(config: &Config) -> kernel::Result<Self> {
        let path = &config.db.path;
        let options = SqliteConnectOptions::new().filename(path).busy_timeout(PATIENCE);
        let pool = |size, options| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .acquire_timeout(PATIENCE)
                .idle_timeout(None)
                .max_lifetime(None)
                .connect_lazy_with(options)
        };
        let writing = options.clone().create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
        let store = Self {
            writer: pool(1, writing),
            readers: pool(READERS, options.read_only(true)),
            writes: watch::Sender::new(()),
            write_failed: AtomicBool::new(false),
        };
        if let Err(error) = store.migrate(path).await {
            store.close().await;
            // Not `context`: sqlx's errors already quote their sources, which would be repeated.
            bail!("cannot open the database {}: {error}", path.display());
        }
        Ok(store)
    }

    /// Creates the database if need be, and brings its schema up to date.
    async fn migrate(&self, path: &Path) -> kernel::Result<()> {
        let _lock = Self::migration_lock(path).await?;
        // However it is spelled, a database in memory cannot have a write-ahead log.
        let mode: String =
            sqlx::query_scalar("PRAGMA journal_mode").fetch_one(&self.writer).await?;
        ensure!(mode == "wal", "`db.path` must be a path on disk");
        Ok(sqlx::migrate!().run(&self.writer).await?)
    }

    /// sqlx takes no lock on SQLite, so two roles starting together would both migrate.
    async fn migration_lock(database: &Path) -> std::io::Result<File> {
        let path = database.with_added_extension("lock");
        let file = tokio::fs::File::create(path).await?.into_std().await;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error),
                // Polled, because a thread that waits for the lock could not be cancelled.
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        }
    }

    /// Whether the database can be read and written. A full disk still lets it be read.
    #[check("5s", timeout = "3s")]
    async fn database(&self) -> kernel::Result<()> {
        self.last_sequence().await?;
        if self.write_failed.load(Ordering::Relaxed) {
            // More than any order takes, so that the next one fits.
            let trial = "DROP TABLE IF EXISTS trial_write;
                         CREATE TABLE trial_write AS SELECT zeroblob(256 * 1024);
                         DROP TABLE trial_write";
            let written = sqlx::raw_sql(trial).execute(&self.writer).await;
            written.map_err(|error| anyhow!("cannot write: {error}"))?;
            self.write_failed.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Runs a write, and leaves word of a failure for the [health check](Self::database).
    fn write<'a, T>(
        &'a self,
        write: impl Future<Output = kernel::Result<T>> + Send + 'a,
    ) -> Reply<'a, T> {
        Box::pin(async {
            write.await.inspect_err(|_| self.write_failed.store(true, Ordering::Relaxed))
        })
    }

    /// The writer closes last, which folds the write-ahead log into the database.
    #[stop]
    async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    /// The first `limit` orders whose ids are within the bounds.
    async fn orders(&self, from: OrderId, to: OrderId, limit: i64) -> kernel::Result<Vec<Order>> {
        let rows: Vec<(OrderId, Status, String, u32)> = sqlx::query_as(
            "SELECT id, status, sku, quantity
             FROM (SELECT * FROM orders WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?)
             JOIN order_items ON order_id = id
             ORDER BY id, position",
        )
        .bind(from)
        .bind(to)
        .bind(limit)
        .fetch_all(&self.readers)
        .await?;
        let mut orders: Vec<Order> = Vec::new();
        for (id, status, sku, quantity) in rows {
            let item = Item { sku, quantity };
            match orders.last_mut() {
                Some(order) if order.id == id => order.items.push(item),
                _ => orders.push(Order { id, status, items: vec![item] }),
            }
        }
        Ok(orders)
    }
}

async fn record(db: &mut SqliteConnection, id: OrderId, status: Status) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT INTO order_events (order_id, status) VALUES (?, ?)");
    insert.bind(id).bind(status).execute(db).await.map(drop)
}

impl OrderStore for SqliteStore {
    fn place(&self, basket: Basket) -> Reply<'_, OrderId> {
        self.write(async move {
            let mut tx = self.writer.begin().await?;
            let insert = sqlx::query("INSERT INTO orders (status) VALUES ('placed')");
            let id = insert.execute(&mut *tx).await?.last_insert_rowid();
            for (position, item) in (0_u32..).zip(basket.items()) {
                sqlx::query("INSERT INTO order_items VALUES (?, ?, ?, ?)")
                    .bind(id)
                    .bind(position)
                    .bind(&item.sku)
                    .bind(item.quantity)
                    .execute(&mut *tx)
                    .await?;
            }
            record(&mut tx, id, Status::Placed).await?;
            tx.commit().await?;
            self.writes.send_replace(());
            Ok(id)
        })
    }

    fn fulfil(&self, id: OrderId) -> Reply<'_, bool> {
        self.write(async move {
            let mut tx = self.writer.begin().await?;
            let sql = "UPDATE orders SET status = 'fulfilled' WHERE id = ? AND status = 'placed'";
            if sqlx::query(sql).bind(id).execute(&mut *tx).await?.rows_affected() == 0 {
                return Ok(false);
            }
            record(&mut tx, id, Status::Fulfilled).await?;
            tx.commit().await?;
            self.writes.send_replace(());
            Ok(true)
        })
    }

    fn order(&self, id: OrderId) -> Reply<'_, Option<Order>> {
        Box::pin(async move { Ok(self.orders(id, id, 1).await?.pop()) })
    }

    fn orders_after(&self, id: OrderId) -> Reply<'_, Vec<Order>> {
        Box::pin(self.orders(id.saturating_add(1), OrderId::MAX, PAGE))
    }

    fn unfinished(&self) -> Reply<'_, Vec<OrderId>> {
        let sql = "SELECT id FROM orders WHERE status = 'placed' ORDER BY id LIMIT ?";
        Box::pin(
            async move { Ok(sqlx::query_scalar(sql).bind(PAGE).fetch_all(&self.readers).await?) },
        )
    }

    fn history(&self, id: OrderId) -> Reply<'_, Vec<OrderEvent>> {
        let sql = "SELECT * FROM order_events WHERE order_id = ? ORDER BY sequence";
        Box::pin(async move { Ok(sqlx::query_as(sql).bind(id).fetch_all(&self.readers).await?) })
    }

    fn events_after(&self, sequence: i64) -> Reply<'_, Vec<OrderEvent>> {
        let sql = "SELECT * FROM order_events WHERE sequence > ? ORDER BY sequence LIMIT ?";
        Box::pin(async move {
            Ok(sqlx::query_as(sql).bind(sequence).bind(PAGE).fetch_all(&self.readers).await?)
        })
    }

    fn last_sequence(&self) -> Reply<'_, i64> {
        let sql = "SELECT coalesce(max(sequence), 0) FROM order_events";
        Box::pin(async move { Ok(sqlx::query_scalar(sql).fetch_one(&self.readers).await?) })
    }

    fn writes(&self) -> watch::Receiver<()> {
        self.writes.subscribe()
    }
}
