//! Every accepted job ends, and takes effect once, whatever happens to the workers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Json, Router, routing::post};
use futures_util::future::join_all;
use libc::{SIGKILL, SIGTERM, SIGUSR1, SIGUSR2};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::harness::proto::State;
use crate::harness::{ENDLESS, Postgres, digest, rounds_for};

#[tokio::test]
async fn two_thousand_jobs_outlive_workers_that_are_killed_at_random() {
    const SETTINGS: &[(&str, &str)] = &[("WORKER__LEASE", "3s"), ("WORKER__ATTEMPTS", "100")];
    let postgres = Postgres::migrated().await;
    let mut api = postgres.node("api", &[]).await;
    let client = api.client().await;
    let mut workers = join_all((0..3).map(|_| postgres.node("worker", SETTINGS))).await;
    let kinds = [("a", 1), ("b", rounds_for(1)), ("c", rounds_for(2)), ("d", rounds_for(100))];
    let digests = kinds.map(|(data, rounds)| digest(data, rounds));
    let mut signals = [SIGKILL, SIGTERM].repeat(10);
    fastrand::shuffle(&mut signals);

    let mut accepted = Vec::new();
    for (batch, signal) in signals.into_iter().enumerate() {
        let submit = async |n: usize| {
            let kind = if n.is_multiple_of(25) { 3 } else { n % 3 };
            let (data, rounds) = kinds[kind];
            let id = client.submit(&format!("{batch}/{n}"), data, rounds).await.unwrap();
            (id, digests[kind].clone())
        };
        accepted.extend(join_all((0..100).map(submit)).await);
        sleep(Duration::from_millis(fastrand::u64(..100))).await;
        let worker = &mut workers[fastrand::usize(..3)];
        assert_eq!(worker.end(signal).await, (signal == SIGTERM).then_some(0));
        *worker = postgres.node("worker", SETTINGS).await;
    }

    assert_eq!(accepted.len(), 2000);
    postgres.completes_once(accepted).await;
    let taken_back = postgres.count("jobs where attempts > 1").await;
    let handed_back = postgres.count("jobs where claims > attempts").await;
    println!("{taken_back} jobs were taken back and {handed_back} handed back");
    assert!(taken_back + handed_back > 0, "no signal found a worker at work");
}

#[tokio::test]
async fn a_worker_that_lost_its_lease_commits_nothing() {
    const SETTINGS: &[(&str, &str)] = &[("WORKER__LEASE", "1h"), ("WORKER__SLOTS", "1")];
    const WAITING: &str = "pg_stat_activity where wait_event_type = 'Lock'";
    const EXPIRE: &str = "update jobs set due_at = now()";
    let postgres = Postgres::migrated().await;
    let mut node = postgres.node("api,worker", SETTINGS).await;
    let obstacle = postgres.block_completions().await;
    let id = node.client().await.submit("key", "data", 2).await.unwrap();
    postgres.reaches(1, WAITING).await;

    // A second worker gets the job. It keeps the lease, but loses the connection of its commit.
    postgres.execute(EXPIRE).await;
    let _second = postgres.node("worker", SETTINGS).await;
    postgres.reaches(2, WAITING).await;
    let last = format!("select pid from {WAITING} order by query_start desc limit 1");
    postgres.execute(&format!("select pg_terminate_backend(({last}))")).await;
    postgres.reaches(1, WAITING).await;

    drop(obstacle);
    node.logs("lease was lost").await;
    assert_eq!(postgres.count("jobs where state = 'running' and attempts = 2").await, 1);
    assert_eq!(postgres.count("charges").await, 0);
    postgres.execute(EXPIRE).await;
    postgres.completes_once(vec![(id, digest("data", 2))]).await;
}

#[tokio::test]
async fn a_job_that_never_fits_its_lease_fails_at_the_limit_and_frees_its_slot() {
    let postgres = Postgres::migrated().await;
    let settings = [("WORKER__LEASE", "500ms"), ("WORKER__ATTEMPTS", "3"), ("WORKER__SLOTS", "1")];
    let mut node = postgres.node("api,worker", &settings).await;
    let client = node.client().await;
    let job = client.outcome(client.submit("long", "", ENDLESS).await.unwrap()).await;
    assert_eq!((job.state(), job.attempts, job.error()), (State::Failed, 3, "its lease ran out"));
    assert_eq!(postgres.count("charges").await, 0);

    let job = client.outcome(client.submit("short", "", 1).await.unwrap()).await;
    assert_eq!(job.state(), State::Done);
    assert_eq!(node.end(SIGTERM).await, Some(0));
}

#[tokio::test]
async fn a_worker_is_held_down_and_brought_back() {
    let postgres = Postgres::migrated().await;
    let mut node = postgres.node("api,worker", &[]).await;
    let client = node.client().await;
    client.submit("long", "", ENDLESS).await.unwrap();
    postgres.reaches(1, "jobs where state = 'running'").await;

    node.signal(SIGUSR1);
    node.logs("stopped Worker").await;
    let id = client.submit("short", "data", 2).await.expect("the API is not held with it");
    // Ten polls, in which a worker would have taken both.
    sleep(Duration::from_secs(1)).await;
    assert_eq!(postgres.count("jobs where state = 'queued' and attempts = 0").await, 2);
    assert_eq!((node.probe("/livez").await, node.probe("/readyz").await), (true, false));

    node.signal(SIGUSR2);
    node.becomes_ready(true).await;
    assert_eq!(client.outcome(id).await.digest(), digest("data", 2));
    assert_eq!(node.end(SIGTERM).await, Some(0));
    assert!(!node.output().contains("still held elsewhere"), "a value has leaked");
}

#[tokio::test]
async fn a_webhook_is_called_until_it_accepts_and_only_then_is_the_job_pruned() {
    let received = Arc::new(Mutex::new((StatusCode::BAD_GATEWAY, Vec::new())));
    let shared = received.clone();
    let hook = post(async move |Json(job): Json<Value>| {
        let (answer, jobs) = &mut *shared.lock().unwrap();
        jobs.push(job);
        *answer
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/done", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/done", hook)).into_future());

    let postgres = Postgres::migrated().await;
    let settings = [
        ("NOTIFY__WEBHOOK", &*url),
        ("WORKER__LEASE", "1s"),
        ("WORKER__KEEP", "0s"),
        ("WORKER__PRUNE_EVERY", "100ms"),
    ];
    let mut node = postgres.node("api,worker", &settings).await;
    let id = node.client().await.submit("key", "data", 3).await.unwrap();
    node.logs("the webhook answered 502").await;
    node.logs("this process leads").await;
    // Several prunes, which must spare a job that has not been announced.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert_eq!(postgres.count("jobs").await, 1);

    received.lock().unwrap().0 = StatusCode::OK;
    postgres.reaches(0, "jobs").await;
    let (_, jobs) = received.lock().unwrap().clone();
    let job = json!({"id": id, "state": "done", "attempts": 1, "digest": digest("data", 3), "error": null});
    assert!(jobs.len() >= 2 && jobs.iter().all(|sent| *sent == job), "{jobs:?}");
    assert!(!node.output().contains("a job has finished"), "the other notifier is absent");
    assert_eq!(postgres.count("charges").await, 1);
}
