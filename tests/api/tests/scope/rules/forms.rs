use std::time::Duration;

use anyhow::bail;
use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::FutureExt;
use http::{Request, StatusCode};
use kernel::scope::{AllSucceed, Builder, Interrupted, Limit, join_all, race, with_policy};
use kernel::{Result, scope};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use crate::rules::support::{Census, bounded};

const SECOND: Duration = Duration::from_secs(1);

async fn after(seconds: u32) -> Result<u32> {
    sleep(seconds * SECOND).await;
    Ok(seconds)
}

#[tokio::test(start_paused = true)]
async fn results_come_as_they_complete() {
    let order = scope(async |s| {
        let (mut completions, mut order) = (s.as_completed([3, 1, 2].map(after)), Vec::new());
        while let Some(value) = completions.next().await {
            order.push(value);
        }
        Ok(order)
    });
    assert_eq!(order.await.unwrap(), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_completions_end_when_the_rest_are_cancelled() {
    let seen = scope(async |s| {
        let mut completions = s.as_completed([3, 1, 2].map(after));
        let first = completions.next().await;
        assert!(!s.is_cancelled());
        s.cancel();
        Ok([first, completions.next().await])
    });
    assert_eq!(bounded(seen).await.unwrap(), [Some(1), None]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failure_is_never_taken_for_the_end_of_the_completions() {
    for _ in 0..2_000 {
        let failed = scope::<()>(async |s| {
            s.as_completed::<(), _>([async { bail!("broken") }]).next().await;
            panic!("the body went on")
        });
        assert_eq!(failed.await.unwrap_err().to_string(), "broken");
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_holds_back_the_forking_side() {
    let (limit, census, start) = (Limit::new(3), Census::default(), Instant::now());
    let mut forked_at = Vec::new();
    let values = with_policy(AllSucceed::new(), async |s| {
        for _ in 0..7 {
            let admitted = limit.admit(after(1)).await;
            let token = census.clone();
            s.fork(admitted.inspect(move |_| drop(token)));
            assert!(census.alive() <= 3);
            forked_at.push(start.elapsed().as_secs());
        }
        Ok(())
    });
    assert_eq!(values.await.unwrap(), [1; 7]);
    assert_eq!(forked_at, [0, 0, 0, 1, 1, 1, 2]);
}

#[test]
#[should_panic = "at least one child"]
fn a_limit_of_zero_is_refused() {
    Limit::new(0);
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum OrderError {
    #[error("bad quantity")]
    Quantity(#[from] std::num::ParseIntError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

#[tokio::test(start_paused = true)]
async fn a_typed_scope_keeps_the_users_error() {
    let parsed: Result<u8, OrderError> =
        scope::typed(async |s| Ok(s.fork_into(async { "many".parse::<u8>() }).await)).await;
    assert!(matches!(parsed, Err(OrderError::Quantity(_))));

    let slow = Builder::new().timeout(SECOND).typed(async |_| Ok(sleep(2 * SECOND).await));
    assert_eq!(slow.await, Err(OrderError::Interrupted(Interrupted::Timeout)));
}

/// Every form, with bodies that borrow.
async fn every_form(words: &[&str]) -> Result<usize> {
    let length = |word: &&str| std::future::ready(Ok(word.len()));
    let limit = Limit::new(1);
    let mut total = scope(async |s| {
        let first = s.fork(limit.admit(length(&words[0])).await).await;
        Ok(first + s.fork_into(async { "10".parse::<usize>() }).await)
    })
    .await?;
    let refused: Result<(), &'static str> = scope::typed(async |s| {
        total += words.len();
        Ok(s.fork(async { Err("refused") }).await)
    })
    .await;
    assert_eq!(refused, Err("refused"));
    let texts = Builder::new().timeout(60 * SECOND).with_policy(AllSucceed::new(), async |s| {
        words.iter().for_each(|_| s.fork(async { Ok("static") }));
        Ok(())
    });
    total += texts.await?.len();
    let word =
        scope(async |s| Ok((words[0], s.fork(race([async { Ok("static") }])).await))).await?;
    assert_eq!(word, (words[0], "static"));
    total += join_all(words.iter().map(length)).await?.iter().sum::<usize>();
    Ok(total + race(words[..1].iter().map(length)).await?)
}

#[tokio::test]
async fn every_form_works_inside_a_spawned_task_and_an_axum_handler() {
    async fn handler(body: String) -> StatusCode {
        assert_eq!(every_form(&[&body, "de"]).await.unwrap(), 25);
        StatusCode::ACCEPTED
    }
    assert_eq!(tokio::spawn(handler("abc".into())).await.unwrap(), StatusCode::ACCEPTED);
    let response = Router::new().route("/", get(handler)).oneshot(Request::new(Body::from("abc")));
    assert_eq!(response.await.unwrap().status(), StatusCode::ACCEPTED);
}
