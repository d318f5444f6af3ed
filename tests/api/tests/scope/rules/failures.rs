use std::future::pending;
use std::pin::pin;

use anyhow::{anyhow, bail};
use futures_util::FutureExt;
use kernel::scope::{AwaitAll, race, with_policy};
use kernel::{Result, scope};
use tokio::sync::oneshot;

use crate::rules::support::{Census, Log, OnDrop, panic_of, poll_once, quiet_panic, until};

on_both_runtimes!(
    a_childs_error_drops_the_body_and_the_siblings,
    a_panic_is_resumed_after_the_rest_is_gone,
    a_panic_in_a_cancelled_childs_destructor_outranks_the_error,
    awaiting_a_fork_that_the_body_cancelled_panics_instead_of_hanging,
    a_fork_that_succeeded_can_be_awaited_after_its_scope,
);

async fn a_childs_error_drops_the_body_and_the_siblings() {
    let census = Census::default();
    let failed = scope(async |s| {
        let _local = census.clone();
        s.fork(census.parked());
        Ok::<u8, _>(s.fork(async { bail!("broken") }).await)
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "broken");
    assert_eq!(census.alive(), 0);
}

async fn a_panic_is_resumed_after_the_rest_is_gone() {
    for culprit in ["body", "task", "graceful", "blocking"] {
        let census = Census::default();
        let panicked = scope(async |s| {
            s.fork(census.parked());
            match culprit {
                "task" => s.fork::<(), _>(async move { quiet_panic(culprit) }),
                "graceful" => s.fork_graceful(|_| async move { quiet_panic(culprit) }),
                "blocking" => s.fork_blocking(move |_| quiet_panic(culprit)),
                _ => quiet_panic(culprit),
            };
            census.parked().await
        });
        assert_eq!(panic_of(panicked).await, culprit);
        assert_eq!(census.alive(), 0);
    }
}

async fn a_panic_in_a_cancelled_childs_destructor_outranks_the_error() {
    let panicked = scope::<()>(async |s| {
        let bomb = OnDrop(|| quiet_panic("destructor"));
        s.fork(async move {
            let _bomb = bomb;
            pending::<Result<()>>().await
        });
        bail!("first")
    });
    assert_eq!(panic_of(panicked).await, "destructor");
}

async fn awaiting_a_fork_that_the_body_cancelled_panics_instead_of_hanging() {
    let misuse = scope(async |s| {
        let fork = s.fork(pending::<Result<()>>());
        s.cancel();
        Ok(fork.await)
    });
    assert!(panic_of(misuse).await.starts_with("awaited a fork that has no value"));
}

async fn a_fork_that_succeeded_can_be_awaited_after_its_scope() {
    let forks = scope(async |s| Ok((s.fork(async { Ok(7) }), s.fork(async { Ok(vec![8]) }))));
    let (plain, with_destructor) = forks.await.unwrap();
    assert_eq!((plain.await, with_destructor.await), (7, vec![8]));
}

#[tokio::test]
async fn what_is_not_returned_is_logged() {
    let (log, _guard) = Log::capture();
    let panicked = scope::Builder::new().name("checkout").run::<()>(async |s| {
        s.fork_graceful::<(), _>(|_| async { bail!("second error") });
        s.fork_graceful::<(), _>(|_| async { quiet_panic("first panic") });
        s.fork_graceful::<(), _>(|_| async { quiet_panic("second panic") });
        bail!("first error")
    });
    assert_eq!(panic_of(panicked).await, "first panic");
    let log = log.text();
    for expected in ["first error", "second error", "second panic", "checkout", "failures.rs"] {
        assert!(log.contains(expected), "{expected} is not in {log}");
    }
    assert!(!log.contains("first panic"), "{log}");
}

#[tokio::test]
async fn the_errors_of_a_dropped_scope_are_logged() {
    let (log, _guard) = Log::capture();
    let (release, released) = oneshot::channel::<()>();
    scope(async |_| {
        let mut nested = pin!(scope::<()>(async |s| {
            s.fork_graceful::<(), _>(|_| released.map(|_| bail!("after the drop")));
            bail!("before the drop")
        }));
        poll_once(nested.as_mut()).await;
        Ok(drop(release))
    })
    .await
    .unwrap();
    assert!(log.text().contains("before the drop") && log.text().contains("after the drop"));
}

#[tokio::test]
async fn a_policy_logs_the_errors_it_does_not_return() {
    let (log, _guard) = Log::capture();
    let runners = [Err(anyhow!("lost the race")), Ok(1)].map(std::future::ready);
    assert_eq!(race(runners).await.unwrap(), 1);
    let failed = with_policy(AwaitAll::<()>::new(), async |s| {
        s.fork(async { bail!("never collected") });
        until(|| s.tree().nodes().len() == 1).await;
        bail!("the body's own")
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "the body's own");
    let log = log.text();
    assert!(log.contains("lost the race") && log.contains("never collected"), "{log}");
    assert!(!log.contains("the body's own"), "{log}");
}

#[tokio::test]
async fn a_fork_is_logged_if_its_scope_has_returned_and_not_if_it_is_only_cancelled() {
    let (log, _guard) = Log::capture();
    let escaped = scope(async |s| {
        s.cancel();
        s.fork(async { Ok(()) });
        Ok(s)
    });
    let escaped = escaped.await.unwrap();
    assert_eq!(log.text(), "");

    let (_, line) = (escaped.fork(async { Ok(()) }), line!());
    let log = log.text();
    assert!(log.contains("WARN kernel::scope: a fork did not run"), "{log}");
    assert!(log.contains(&format!("failures.rs:{line}")), "{log}");
}
