use std::future::pending;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::bail;
use futures_util::FutureExt;
use kernel::scope::{Builder, Interrupted, time_left};
use kernel::{Context, Result, scope};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::rules::support::{Census, Log, OnDrop};

const SECOND: Duration = Duration::from_secs(1);

on_both_runtimes!(a_blocking_child_has_the_context_is_signalled_and_is_awaited);

async fn a_blocking_child_has_the_context_is_signalled_and_is_awaited() {
    struct Tenant(u8);
    impl Context for Tenant {}

    let (seen, saw) = mpsc::channel();
    let failed = Tenant(4).bind(Builder::new().grace(Duration::ZERO).run::<()>(async |s| {
        let (started, has_started) = oneshot::channel();
        s.fork_blocking(move |stopping| {
            started.send(stopping.is_requested()).unwrap();
            while !stopping.is_requested() {
                std::thread::yield_now();
            }
            Ok(seen.send(Tenant::current().0)?)
        });
        assert!(!has_started.await?);
        bail!("stop")
    }));
    assert_eq!(failed.await.unwrap_err().to_string(), "stop");
    assert_eq!(saw.try_recv(), Ok(4));
}

#[tokio::test(start_paused = true)]
async fn a_graceful_grandchild_cleans_up_in_a_scope_of_its_own() {
    let (start, (cleaned, was_cleaned)) = (Instant::now(), mpsc::channel());
    let failed = scope::<()>(async |s| {
        s.fork(scope(async |s| {
            let graceful = s.fork_graceful(|stopping| async move {
                stopping.requested().await;
                scope(async |s| Ok(s.fork(sleep(2 * SECOND).map(Ok)).await)).await?;
                Ok(cleaned.send(())?)
            });
            Ok(graceful.await)
        }));
        sleep(SECOND).await;
        bail!("stop")
    });
    assert!(failed.await.is_err());
    assert_eq!((start.elapsed(), was_cleaned.try_recv()), (3 * SECOND, Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_graceful_child_is_dropped_when_its_grace_runs_out() {
    let ((log, _guard), census, start) = (Log::capture(), Census::default(), Instant::now());
    let ended = Builder::new().grace(7 * SECOND).run(async |s| {
        s.fork_graceful(|_| census.parked());
        sleep(60 * SECOND).await;
        Ok(s.cancel())
    });
    ended.await.unwrap();
    assert_eq!((start.elapsed(), census.alive()), (67 * SECOND, 0));
    assert!(log.text().contains("overran its grace period"));
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_children_spares_the_scopes_that_the_body_opens() {
    let value = scope(async |outer| {
        outer.fork(pending::<Result<()>>());
        scope(async |inner| {
            let child = inner.fork(sleep(SECOND).map(|()| Ok(5)));
            outer.cancel();
            Ok(child.await + scope(async |s| Ok(s.fork(async { Ok(1) }).await)).await?)
        })
        .await
    });
    assert_eq!(value.await.unwrap(), 6);
}

#[tokio::test(start_paused = true)]
async fn the_earliest_deadline_is_inherited() {
    async fn left_under(timeout: Duration) -> Result<Option<Duration>> {
        Builder::new()
            .timeout(timeout)
            .run(async |s| Ok(s.fork(async { Ok(time_left()) }).await))
            .await
    }
    let (start, mut seen) = (Instant::now(), vec![time_left()]);
    let timed_out = Builder::new().timeout(10 * SECOND).run(async |s| {
        sleep(SECOND).await;
        for timeout in [2 * SECOND, 60 * SECOND, Duration::MAX] {
            seen.push(s.fork(left_under(timeout)).await);
        }
        Builder::new().timeout(60 * SECOND).run(async |_| pending::<Result<()>>().await).await
    });
    assert_eq!(timed_out.await.unwrap_err().downcast_ref(), Some(&Interrupted::Timeout));
    assert_eq!(start.elapsed(), 10 * SECOND);
    assert_eq!(seen, [None, Some(2 * SECOND), Some(9 * SECOND), Some(9 * SECOND)]);
}

#[tokio::test]
async fn a_body_that_blocks_past_the_deadline_times_out_all_the_same() {
    let late = Builder::new().timeout(Duration::from_millis(1)).run(async |_| {
        while time_left() != Some(Duration::ZERO) {}
        Ok(())
    });
    assert_eq!(late.await.unwrap_err().downcast_ref(), Some(&Interrupted::Timeout));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn cancellation_passes_an_owner_that_blocks_its_thread() {
    let (dropped, was_dropped) = mpsc::channel();
    let (blocking, is_blocking) = oneshot::channel();
    let failed = scope::<()>(async |s| {
        s.fork(scope(async move |s| {
            let guard = OnDrop(move || dropped.send(()).unwrap());
            s.fork(pending::<Result<()>>().inspect(move |_| drop(guard)));
            blocking.send(()).unwrap();
            tokio::task::block_in_place(|| was_dropped.recv_timeout(60 * SECOND)).unwrap();
            Ok(())
        }));
        is_blocking.await?;
        bail!("stop")
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "stop");
}

#[tokio::test]
async fn a_child_and_its_destructor_run_in_the_span_of_the_fork() {
    let (log, _guard) = Log::capture();
    let (started, has_started) = oneshot::channel();
    let run = scope(async |s| {
        s.fork(async {
            let _guard = OnDrop(|| tracing::info!("dropped"));
            tracing::info!("polled");
            started.send(()).unwrap();
            pending::<Result<()>>().await
        });
        has_started.await?;
        Ok(s.cancel())
    });
    run.instrument(tracing::info_span!("request")).await.unwrap();
    assert_eq!(log.text().matches(" request: ").count(), 2, "{}", log.text());
}
