//! What a client sees.

use std::time::{Duration, Instant};

use tonic::{Code, Request};
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use crate::harness::proto::jobs_client::JobsClient;
use crate::harness::proto::{JobId, State};
use crate::harness::{ENDLESS, Postgres, next};

#[tokio::test]
async fn a_job_is_watched_from_the_queue_to_its_result() {
    let postgres = Postgres::migrated().await;
    let mut api = postgres.node("api", &[]).await;
    let client = api.client().await;
    let id = client.submit("first", "abc", 1).await.unwrap();
    let mut changes = client.watch(id).await;
    assert_eq!(next(&mut changes).await.unwrap().unwrap().state(), State::Queued);
    let counts = r#"{"queued":1,"running":0,"done":0,"failed":0}"#;
    assert_eq!(client.status().await, (200, counts.into()));

    let mut worker = postgres.node("worker", &[]).await;
    let mut job = next(&mut changes).await.unwrap().unwrap();
    if job.state() == State::Running {
        job = next(&mut changes).await.unwrap().unwrap();
    }
    // The first example of FIPS 180.
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!((job.state(), job.attempts, job.digest()), (State::Done, 1, abc));
    assert_eq!(next(&mut changes).await.unwrap(), None);
    assert_eq!(client.get(id).await.unwrap(), job);
    assert!(worker.logs("a job has finished").await.contains(abc));
}

#[tokio::test]
async fn a_key_names_one_job_and_bad_requests_are_refused() {
    let postgres = Postgres::migrated().await;
    let mut api = postgres.node("api", &[]).await;
    let client = api.client().await;
    let key = "it's \"text\"; --";
    let id = client.submit(key, "data", 2).await.unwrap();
    assert_eq!(client.submit(key, "data", 2).await.unwrap(), id);

    let (long, huge) = ("k".repeat(201), "d".repeat(5 << 20));
    for (key, data, rounds, code) in [
        (key, "other", 2, Code::AlreadyExists),
        (key, "data", 3, Code::AlreadyExists),
        ("", "data", 1, Code::InvalidArgument),
        (&long, "data", 1, Code::InvalidArgument),
        ("a\0b", "data", 1, Code::InvalidArgument),
        ("new", "data", 0, Code::InvalidArgument),
        ("new", &huge, 1, Code::OutOfRange),
    ] {
        assert_eq!(client.submit(key, data, rounds).await.unwrap_err().code(), code, "{key}");
    }
    assert_eq!(postgres.count("jobs").await, 1);
    assert_eq!(client.get(-1).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(next(&mut client.watch(-1).await).await.unwrap_err().code(), Code::NotFound);

    for bearer in [None, Some("Bearer "), Some("Bearer wrong")] {
        let mut request = Request::new(JobId { id });
        if let Some(bearer) = bearer {
            request.metadata_mut().insert("authorization", bearer.parse().unwrap());
        }
        let refused = JobsClient::new(client.channel.clone()).get(request).await.unwrap_err();
        assert_eq!(refused.code(), Code::Unauthenticated);
    }
}

#[tokio::test]
async fn silent_streams_hold_up_the_exit_by_about_the_stream_timeout() {
    const DRAIN: Duration = Duration::from_secs(1);
    let postgres = Postgres::migrated().await;
    let mut node = postgres.node("api,worker", &[("KERNEL__DRAIN_DELAY", "1s")]).await;
    let client = node.client().await;
    let id = client.submit("long", "", ENDLESS).await.unwrap();
    let (mut job, mut health) = (client.watch(id).await, client.watch_health("").await);
    while next(&mut job).await.unwrap().unwrap().state() != State::Running {}
    while next(&mut health).await.unwrap().unwrap().status() != Serving {}

    let signalled = Instant::now();
    node.signal(libc::SIGTERM);
    assert_eq!(next(&mut health).await.unwrap().unwrap().status(), NotServing);
    client.get(id).await.expect("it serves through the drain delay");
    assert_eq!(node.exit().await, Some(0));
    let took = signalled.elapsed();
    println!("exited {took:?} after SIGTERM");
    assert!((DRAIN..DRAIN + Duration::from_secs(3)).contains(&took), "{took:?}");

    assert_eq!(next(&mut health).await.unwrap_err().code(), Code::Unavailable);
    let ending = loop {
        match next(&mut job).await {
            Ok(job) => assert_eq!(job.unwrap().state(), State::Queued),
            Err(status) => break status,
        }
    };
    assert_eq!(ending.code(), Code::Unavailable);
    assert_eq!(postgres.count("jobs where state = 'queued' and attempts = 0").await, 1);
}
