//! Work that only one worker does at a time: the one that holds an advisory lock.
//!
//! The lock ends with its connection, and the holder learns of that at its next look. So two may
//! work at once for that long, and the work must bear it, as deleting old rows does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context as _;
use kernel::prelude::*;
use sqlx::{Connection, query, query_scalar};
use tokio::time::sleep;

use crate::config::{Roles, WorkerConfig};
use crate::db::Db;
use crate::queue::Queue;

/// Any number that nothing else in the database locks.
const LOCK: i64 = i64::from_be_bytes(*b"jobslead");
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Runs in every worker, so that following is no failure. Only losing the connection is one.
struct Leadership {
    db: Arc<Db>,
    held: AtomicBool,
}

// Without `cancel_dependents`, a run in flight would be awaited while the next leader works.
#[subsystem(optional, restart, cancel_dependents, when = Roles::worker)]
impl Leadership {
    fn new(db: Arc<Db>) -> Self {
        Self { db, held: AtomicBool::new(false) }
    }

    #[task]
    async fn campaign(&self) -> kernel::Result<()> {
        let mut connection = self.db.connect().await?;
        // A leader that freezes or is cut off must not keep the lock. It gives up first.
        let silence = (self.db.deadline() + LOOK_EVERY) * 2;
        let expire = query("select set_config('idle_session_timeout', $1, false)");
        self.db
            .in_time(expire.bind(silence.as_millis().to_string()).execute(&mut connection))
            .await?;

        let try_lock = || query_scalar::<_, bool>("select pg_try_advisory_lock($1)").bind(LOCK);
        while !self.db.in_time(try_lock().fetch_one(&mut connection)).await? {
            sleep(LOOK_EVERY).await;
        }
        tracing::info!("this process leads");
        self.held.store(true, Ordering::Relaxed);
        loop {
            sleep(LOOK_EVERY).await;
            self.db.in_time(connection.ping()).await.context("the lock is lost")?;
        }
    }
}

#[kernel::every(config.prune_every, optional, when = Roles::worker)]
async fn prune(leadership: &Leadership, queue: &Queue, config: &WorkerConfig) -> sqlx::Result<()> {
    if leadership.held.load(Ordering::Relaxed) {
        queue.prune(config.keep).await?;
    }
    Ok(())
}
