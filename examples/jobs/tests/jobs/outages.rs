//! The database comes late, or goes away.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use crate::harness::{Postgres, Relay, TOKEN, digest, next, rounds_for};

#[tokio::test]
async fn it_starts_before_the_database_and_is_ready_once_that_is_migrated() {
    let mut postgres = Postgres::absent();
    let mut node = postgres.jobs(&[], &[("API__TOKEN", TOKEN)]);
    node.logs("Connection refused").await;
    assert_eq!((node.probe("/livez").await, node.probe("/readyz").await), (true, false));

    postgres.start().await;
    node.logs("run `jobs migrate`").await;
    assert_eq!((node.probe("/livez").await, node.probe("/readyz").await), (true, false));

    postgres.migrate().await;
    node.becomes_ready(true).await;
    let id = node.client().await.submit("key", "data", 2).await.unwrap();
    postgres.completes_once(vec![(id, digest("data", 2))]).await;
}

#[tokio::test]
async fn without_its_database_no_role_is_ready_and_each_still_stops_cleanly() {
    let mut postgres = Postgres::migrated().await;
    let mut nodes = [postgres.node("api", &[]).await, postgres.node("worker", &[]).await];
    let client = nodes[0].client().await;
    let mut health = client.watch_health("jobs.v1.Jobs").await;
    while next(&mut health).await.unwrap().unwrap().status() != Serving {}

    postgres.stop().await;
    assert_eq!(next(&mut health).await.unwrap().unwrap().status(), NotServing);
    assert_eq!(client.status().await.0, 503);
    for node in &mut nodes {
        node.becomes_ready(false).await;
        assert_eq!(node.end(libc::SIGTERM).await, Some(0));
    }
}

#[tokio::test]
async fn thirty_seconds_without_the_database_under_load_lose_no_job() {
    let mut postgres = Postgres::migrated().await;
    let mut api = postgres.node("api", &[]).await;
    let client = api.client().await;
    let worker = postgres.node("worker", &[("WORKER__LEASE", "5s")]).await;
    let mut nodes = [api, worker];
    let rounds = rounds_for(2);
    let expected = digest("data", rounds);
    let (refusals, enough) = (Cell::new(0), Cell::new(false));

    // As a client should, it sends a job until it is told that the job is stored.
    let load = async {
        let mut accepted = Vec::new();
        while !enough.get() {
            match client.submit(&accepted.len().to_string(), "data", rounds).await {
                Ok(id) => accepted.push((id, expected.clone())),
                Err(status) => {
                    assert_eq!(status.code(), Code::Unavailable);
                    refusals.set(refusals.get() + 1);
                }
            }
            sleep(Duration::from_millis(10)).await;
        }
        accepted
    };
    let outage = async {
        postgres.reaches(1, "charges where job_id = 100").await;
        // So that the outage finds every slot with a result that it has not committed.
        let _obstacle = postgres.block_completions().await;
        postgres.reaches(4, "pg_stat_activity where wait_event_type = 'Lock'").await;
        postgres.stop().await;
        let stopped = Instant::now();
        for node in &mut nodes {
            node.becomes_ready(false).await;
        }
        while stopped.elapsed() < Duration::from_secs(30) {
            for node in &mut nodes {
                assert_eq!(
                    (node.probe("/livez").await, node.probe("/readyz").await),
                    (true, false)
                );
            }
            sleep(Duration::from_millis(250)).await;
        }

        postgres.start().await;
        let back = Instant::now();
        for node in &mut nodes {
            node.becomes_ready(true).await;
        }
        println!("ready {:?} after the database", back.elapsed());
        let later = postgres.count("jobs").await + 100;
        postgres.reaches(1, &format!("(select from charges offset {later} limit 1) as more")).await;
        enough.set(true);
    };
    let (accepted, ()) = tokio::join!(load, outage);

    assert!(refusals.get() > 0);
    postgres.completes_once(accepted).await;
    for node in &mut nodes {
        assert_eq!(node.end(libc::SIGTERM).await, Some(0));
    }
}

#[tokio::test]
async fn a_statement_that_is_never_answered_holds_neither_its_slot_nor_its_connection() {
    let postgres = Postgres::migrated().await;
    let relay = Relay::to(&postgres).await;
    let mut api = postgres.node("api", &[]).await;
    let client = api.client().await;
    let one_of_each = [("WORKER__SLOTS", "1"), ("DB__CONNECTIONS", "1")];
    let settings = [("DB__URL", &*relay.url), ("DB__TIMEOUT", "4s"), ("WORKER__LEASE", "5s")];
    let mut worker = postgres.node("worker", &[&one_of_each[..], &settings].concat()).await;

    let obstacle = postgres.block_completions().await;
    let first = client.submit("first", "data", 2).await.unwrap();
    postgres.reaches(1, "pg_stat_activity where wait_event_type = 'Lock'").await;
    relay.fail_over();
    drop(obstacle);

    worker.logs("the database did not answer").await;
    let second = client.submit("second", "data", 2).await.unwrap();
    postgres.completes_once(vec![(first, digest("data", 2)), (second, digest("data", 2))]).await;
    assert_eq!(worker.end(libc::SIGTERM).await, Some(0));
}
