//! All the SQL. Each step is one statement, so a process may die between any two.
//!
//! Every time is the database's, so the clocks of the processes need not agree.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use kernel::prelude::*;
use serde::Serialize;
use sqlx::{FromRow, Result, query, query_as, query_scalar};

use crate::db::{Db, MIGRATIONS};

#[derive(Clone, Copy, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "job_state", rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Done,
    Failed,
}

#[derive(Clone, PartialEq, FromRow, Serialize)]
pub struct Job {
    pub id: i64,
    pub state: State,
    pub attempts: i32,
    pub digest: Option<String>,
    pub error: Option<String>,
}

/// The right to end one attempt. Once the job has been taken back, it changes nothing.
#[derive(FromRow)]
pub struct Lease {
    pub id: i64,
    pub attempts: i32,
    claims: i32,
}

#[derive(FromRow)]
pub struct Claim {
    #[sqlx(flatten)]
    pub lease: Lease,
    pub data: Vec<u8>,
    pub rounds: i32,
}

#[derive(FromRow, Serialize)]
pub struct Counts {
    queued: i64,
    running: i64,
    done: i64,
    failed: i64,
}

pub struct Queue {
    db: Arc<Db>,
}

#[subsystem(retry)]
impl Queue {
    /// Waits for the migrations that this build knows. It accepts later ones, for a rolling upgrade.
    async fn new(db: Arc<Db>) -> kernel::Result<Self> {
        const HELP: &str = "the schema is not up to date; run `jobs migrate`";
        let applied = query_scalar("select max(version) from _sqlx_migrations where success");
        let applied: Option<i64> =
            db.run(async |db| applied.fetch_one(db).await).await.context(HELP)?;
        ensure!(applied >= MIGRATIONS.iter().map(|migration| migration.version).max(), HELP);
        Ok(Self { db })
    }

    /// Gives `None` if `key` names a job with other content.
    pub async fn submit(&self, key: &str, data: &[u8], rounds: i32) -> Result<Option<Job>> {
        let sql = "
            insert into jobs (key, data, rounds) values ($1, $2, $3)
            on conflict (key) do update set key = $1 where jobs.data = $2 and jobs.rounds = $3
            returning id, state, attempts, digest, error";
        let query = query_as(sql).bind(key).bind(data).bind(rounds);
        self.db.run(async |db| query.fetch_optional(db).await).await
    }

    pub async fn get(&self, id: i64) -> Result<Option<Job>> {
        let sql = "select id, state, attempts, digest, error from jobs where id = $1";
        let query = query_as(sql).bind(id);
        self.db.run(async |db| query.fetch_optional(db).await).await
    }

    pub async fn counts(&self) -> Result<Counts> {
        let sql = "
            select count(*) filter (where state = 'queued') as queued,
                count(*) filter (where state = 'running') as running,
                count(*) filter (where state = 'done') as done,
                count(*) filter (where state = 'failed') as failed
            from jobs";
        let query = query_as(sql);
        self.db.run(async |db| query.fetch_one(db).await).await
    }

    /// Takes the job that has been due the longest.
    pub async fn claim(&self, lease: Duration) -> Result<Option<Claim>> {
        let sql = "
            update jobs set state = 'running', due_at = now() + make_interval(secs => $1),
                claims = claims + 1, attempts = attempts + 1
            where id = (
                select id from jobs where state = 'queued' and due_at <= now()
                order by due_at limit 1 for update skip locked)
            returning id, attempts, claims, data, rounds";
        let query = query_as(sql).bind(lease.as_secs_f64());
        self.db.run(async |db| query.fetch_optional(db).await).await
    }

    /// Stores the result and charges for it, unless the lease has been lost.
    pub async fn complete(&self, lease: &Lease, digest: &[u8]) -> Result<bool> {
        let sql = "
            with done as (
                update jobs set state = 'done', digest = encode($3, 'hex'), error = null,
                    due_at = now(), finished_at = now()
                where id = $1 and claims = $2 and state = 'running'
                returning id, rounds)
            insert into charges (job_id, rounds) select id, rounds from done";
        let complete = query(sql).bind(lease.id).bind(lease.claims).bind(digest);
        Ok(self.db.run(async |db| complete.execute(db).await).await?.rows_affected() == 1)
    }

    /// Queues the job again after `retry` or else fails it for good, unless the lease has been lost.
    pub async fn fail(&self, lease: &Lease, error: &str, retry: Option<Duration>) -> Result<bool> {
        let sql = "
            update jobs set error = $3, state = $4, due_at = now() + make_interval(secs => $5),
                finished_at = case when $4 = 'failed' then now() end
            where id = $1 and claims = $2 and state = 'running'";
        let state = if retry.is_some() { State::Queued } else { State::Failed };
        let fail = query(sql).bind(lease.id).bind(lease.claims).bind(error).bind(state);
        let fail = fail.bind(retry.unwrap_or_default().as_secs_f64());
        Ok(self.db.run(async |db| fail.execute(db).await).await?.rows_affected() == 1)
    }

    /// Queues the job again, and does not count the attempt.
    pub async fn hand_back(&self, lease: &Lease) -> Result<()> {
        let sql = "
            update jobs set state = 'queued', due_at = now(), attempts = attempts - 1
            where id = $1 and claims = $2 and state = 'running'";
        let query = query(sql).bind(lease.id).bind(lease.claims);
        self.db.run(async |db| query.execute(db).await).await.map(drop)
    }

    pub async fn expired_leases(&self) -> Result<Vec<Lease>> {
        let sql =
            "select id, attempts, claims from jobs where state = 'running' and due_at < now()";
        let query = query_as(sql);
        self.db.run(async |db| query.fetch_all(db).await).await
    }

    /// Takes a finished job that nobody has announced. It is due again after `lease`.
    pub async fn claim_announcement(&self, lease: Duration) -> Result<Option<Job>> {
        let sql = "
            update jobs set due_at = now() + make_interval(secs => $1)
            where id = (
                select id from jobs where finished_at is not null and due_at <= now()
                order by due_at limit 1 for update skip locked)
            returning id, state, attempts, digest, error";
        let query = query_as(sql).bind(lease.as_secs_f64());
        self.db.run(async |db| query.fetch_optional(db).await).await
    }

    pub async fn mark_announced(&self, id: i64) -> Result<()> {
        let sql = "update jobs set due_at = null where id = $1";
        let query = query(sql).bind(id);
        self.db.run(async |db| query.execute(db).await).await.map(drop)
    }

    /// Deletes the jobs that finished more than `keep` ago and have been announced.
    pub async fn prune(&self, keep: Duration) -> Result<()> {
        // In batches, so that no statement reaches its deadline.
        let sql = "
            delete from jobs where id in (
                select id from jobs
                where due_at is null and now() - finished_at > make_interval(secs => $1)
                limit 10000 for update skip locked)";
        loop {
            let delete = query(sql).bind(keep.as_secs_f64());
            if self.db.run(async |db| delete.execute(db).await).await?.rows_affected() == 0 {
                return Ok(());
            }
        }
    }
}
