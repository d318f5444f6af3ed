//! Only the holder of the lock prunes.

use std::time::{Duration, Instant};

use crate::harness::{Postgres, Process};

const LEADS: &str = "this process leads";
/// A prune that the trigger below holds up.
const PRUNING: &str = "pg_stat_activity where wait_event = 'PgSleep'";

async fn worker(postgres: &Postgres, name: &str, timeout: &str) -> Process {
    let url = format!("{}?application_name={name}", postgres.url());
    let settings = [("DB__URL", &*url), ("DB__TIMEOUT", timeout), ("WORKER__PRUNE_EVERY", "100ms")];
    postgres.node("worker", &settings).await
}

#[tokio::test]
async fn a_leader_that_loses_its_connection_stops_at_once_and_a_follower_takes_over_quietly() {
    let postgres = Postgres::migrated().await;
    let mut old = worker(&postgres, "old", "2m").await;
    old.logs(LEADS).await;
    let mut new = worker(&postgres, "new", "2m").await;
    let slow_prunes = "
        create function stall() returns trigger language plpgsql
            as $$ begin perform pg_sleep(600); return null; end $$;
        create trigger stall before delete on jobs execute function stall()";
    postgres.execute(slow_prunes).await;
    postgres.reaches(1, &format!("{PRUNING} and application_name = 'old'")).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(postgres.count(PRUNING).await, 1, "the follower prunes too");
    assert!(old.probe("/readyz").await && new.probe("/readyz").await);

    // Keeps the old leader from winning again: it cannot connect, and the follower is connected.
    let mut admin = postgres.connect().await;
    let cut = "
        alter role jobs password 'changed';
        select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory' and granted";
    sqlx::raw_sql(cut).execute(&mut admin).await.unwrap();
    let began = Instant::now();
    new.logs(LEADS).await;
    let quiet = new.output();
    sqlx::raw_sql(sqlx::AssertSqlSafe(postgres.restore_password()))
        .execute(&mut admin)
        .await
        .unwrap();

    postgres.reaches(0, &format!("{PRUNING} and application_name = 'old'")).await;
    // Awaiting the run would take the whole `stop_timeout` of 10 s.
    assert!(began.elapsed() < Duration::from_secs(6), "it took {:?}", began.elapsed());
    old.logs("the lock is lost").await;
    postgres.reaches(1, &format!("{PRUNING} and application_name = 'new'")).await;
    assert!(old.probe("/readyz").await);

    // A busy machine can hold any thread for long enough to be warned of.
    let is_warning = |line: &&str| line.contains("WARN") || line.contains("ERROR");
    let warnings =
        quiet.lines().filter(is_warning).filter(|line| !line.contains("blocked its thread"));
    assert_eq!(warnings.collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn a_leader_that_freezes_is_replaced() {
    let postgres = Postgres::migrated().await;
    let mut frozen = worker(&postgres, "frozen", "1s").await;
    frozen.logs(LEADS).await;
    let mut next = worker(&postgres, "next", "1s").await;
    frozen.signal(libc::SIGSTOP);
    next.logs(LEADS).await;
    frozen.signal(libc::SIGCONT);
    frozen.logs("the lock is lost").await;
}
