//! Roles, migrations and config, as an operator meets them.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use sqlx::Connection;

use crate::harness::{Postgres, Process, TOKEN};

#[tokio::test]
async fn only_the_api_role_needs_a_token_and_a_port() {
    let postgres = Postgres::migrated().await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let addr = ("HTTP__ADDR", &*address);

    let mut worker = postgres.node("worker", &[addr]).await;
    worker.logs("not listening").await;
    assert_eq!(worker.end(libc::SIGTERM).await, Some(0));

    for (settings, error) in [(vec![], "api.token"), (vec![("API__TOKEN", TOKEN), addr], "in use")]
    {
        let mut api = postgres.jobs(&[], &[&[("ROLES", "api")], &settings[..]].concat());
        assert_eq!(api.exit().await, Some(1));
        api.logs(error).await;
    }
}

#[tokio::test]
async fn an_api_process_has_nothing_of_the_worker_and_survives_its_signals() {
    let postgres = Postgres::migrated().await;
    let mut api = postgres.node("api", &[]).await;
    api.signal(libc::SIGUSR1);
    assert!(api.logs("jobs::hold").await.contains("Worker"));
    assert!(api.probe("/readyz").await);
    assert_eq!(api.end(libc::SIGTERM).await, Some(0));
    assert!(api.output().contains("started Api"));
    for subsystem in ["Worker", "Cpu", "Announcer", "Log", "Webhook"] {
        assert!(!api.output().contains(&format!("started {subsystem}")), "{subsystem}");
    }
}

#[tokio::test]
async fn an_interrupted_migration_dies_by_the_signal_and_can_be_run_again() {
    let mut postgres = Postgres::absent();
    postgres.start().await;
    // The migration's last statement has to wait for this transaction.
    let mut connection = postgres.connect().await;
    let mut obstacle = connection.begin().await.unwrap();
    sqlx::query("create table charges ()").execute(&mut *obstacle).await.unwrap();
    let mut migrate = postgres.jobs(&["migrate"], &[]);
    postgres.reaches(1, "pg_stat_activity where wait_event_type = 'Lock'").await;

    let signalled = Instant::now();
    assert_eq!(migrate.end(libc::SIGTERM).await, None);
    assert!(signalled.elapsed() < Duration::from_secs(5), "it waited for the statement");
    obstacle.rollback().await.unwrap();
    postgres.reaches(0, "pg_locks where locktype = 'advisory'").await;
    assert_eq!(postgres.count("pg_tables where tablename = 'jobs'").await, 0);

    postgres.migrate().await;
    postgres.migrate().await;
    assert_eq!(postgres.count("pg_tables where tablename in ('jobs', 'charges')").await, 2);
}

#[tokio::test]
async fn a_bad_setting_is_refused_by_name_without_its_value() {
    let url = Postgres::absent().url();
    for (variable, value, key) in [
        ("ROLES", "wroker", "roles"),
        ("ROLES", "[]", "roles"),
        ("DB__URL", "postgres://jobs:hunter2@127.0.0.1:port/jobs", "db.url"),
        ("DB__CONNECTIONS", "0", "db.connections"),
        ("DB__TIMEOUT", "0s", "db.timeout"),
        ("API__TOKEN", "", "api.token"),
        ("WORKER__SLOTS", "0", "worker.slots"),
        ("WORKER__POLL", "0s", "worker.poll"),
        ("WORKER__LEASE", "0s", "worker.lease"),
        ("NOTIFY__WEBHOOK", "ftp://127.0.0.1/hunter2", "notify.webhook"),
    ] {
        let settings = [("DB__URL", &*url), ("API__TOKEN", TOKEN), (variable, value)];
        let mut check = Process::jobs(&["--check"], &settings);
        assert_eq!(check.exit().await, Some(1), "{variable}");
        let output = check.output();
        assert!(output.contains(&format!("`{key}")) && !output.contains("hunter2"), "{output}");
    }
}

#[tokio::test]
async fn the_readme_ends_with_the_reference() {
    let mut reference = Process::jobs(&["config", "reference", "--format", "markdown"], &[]);
    assert_eq!(reference.exit().await, Some(0));
    let table = reference.output();
    assert!(table.contains("`worker.lease`"), "{table}");
    assert!(include_str!("../../README.md").ends_with(&table), "it should end with:\n{table}");
}
