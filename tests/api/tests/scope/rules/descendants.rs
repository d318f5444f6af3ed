use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{anyhow, bail};
use kernel::scope::Interrupted;
use kernel::{Result, scope};
use tokio::sync::oneshot;
use tokio::task::yield_now;

use crate::rules::support::{Census, OnDrop, poll_once, until};

on_both_runtimes!(
    the_body_borrows_and_the_scope_waits_for_unawaited_children,
    the_children_of_a_dropped_nested_scope_are_awaited,
    a_forgotten_scope_is_revoked_when_its_owner_ends,
    a_scope_that_escapes_its_owner_returns_an_error,
    a_value_is_not_returned_if_the_children_were_revoked_after_it,
    what_the_body_still_holds_is_dropped_before_the_wait,
    an_unwanted_value_is_dropped_before_the_scope_returns,
    a_fork_after_cancellation_or_the_end_never_runs,
    a_dropped_outermost_scope_cancels_its_children,
    a_child_forks_siblings_through_a_clone,
    a_chain_of_20_000_scopes_is_cancelled_and_drained,
    a_wide_scope_drops_every_child_and_every_value,
);

async fn the_body_borrows_and_the_scope_waits_for_unawaited_children() {
    let (census, mut seen) = (Census::default(), Vec::new());
    let (sender, receiver) = oneshot::channel();
    scope(async |s| {
        let token = census.clone();
        s.fork(async move {
            yield_now().await;
            Ok(sender.send(token.alive()).is_ok())
        });
        seen.push("body");
        Ok(())
    })
    .await
    .unwrap();
    assert_eq!((census.alive(), seen, receiver.await), (0, vec!["body"], Ok(1)));
}

async fn the_children_of_a_dropped_nested_scope_are_awaited() {
    let census = Census::default();
    for _ in 0..500 {
        scope(async |_| {
            poll_once(pin!(scope(async |s| Ok(s.fork(census.parked()).await)))).await;
            Ok(())
        })
        .await
        .unwrap();
        assert_eq!(census.alive(), 0);
    }
}

async fn a_forgotten_scope_is_revoked_when_its_owner_ends() {
    async fn leak(census: &Census) -> Result<()> {
        let mut nested = Box::pin(scope(async |s| {
            s.fork(census.parked());
            scope(async |s| Ok(s.fork(census.parked()).await)).await
        }));
        poll_once(nested.as_mut()).await;
        std::mem::forget(nested);
        Ok(())
    }
    let census = Census::default();
    scope(async |s| {
        let token = census.clone();
        s.fork(async move { leak(&token).await });
        leak(&census).await
    })
    .await
    .unwrap();
    assert_eq!(census.alive(), 0);
}

async fn a_scope_that_escapes_its_owner_returns_an_error() {
    let census = Census::default();
    let child = census.parked();
    let mut nested = Box::pin(scope(async |s| Ok(s.fork(child).await)));
    scope(async |_| Ok(poll_once(nested.as_mut()).await)).await.unwrap();
    assert_eq!(census.alive(), 0);
    assert_eq!(nested.await.unwrap_err().downcast_ref(), Some(&Interrupted::Cancelled));
}

async fn a_value_is_not_returned_if_the_children_were_revoked_after_it() {
    let child = Census::default().parked();
    let mut nested = Box::pin(scope(async |s| Ok(drop(s.fork(child)))));
    scope(async |_| Ok(poll_once(nested.as_mut()).await)).await.unwrap();
    assert_eq!(nested.await.unwrap_err().downcast_ref(), Some(&Interrupted::Cancelled));
}

async fn what_the_body_still_holds_is_dropped_before_the_wait() {
    let failed = scope::<()>(async |s| {
        let (_held, released) = oneshot::channel::<()>();
        let (started, running) = oneshot::channel();
        s.fork_blocking(move |_| Ok((started.send(()), released.blocking_recv())));
        running.await?;
        s.fork(async { bail!("broken") }).await
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "broken");
}

async fn an_unwanted_value_is_dropped_before_the_scope_returns() {
    let census = Census::default();
    for round in 0..2_000 {
        scope(async |s| {
            let value = (OnDrop(std::thread::yield_now), census.clone());
            let fork = s.fork(async { Ok(value) });
            // Moves the drop of the fork across the child's last moments.
            for _ in 0..round % 200 {
                let _ = std::hint::black_box(s.is_cancelled());
            }
            if round % 7 == 0 {
                yield_now().await;
            }
            Ok(drop(fork))
        })
        .await
        .unwrap();
        assert_eq!(census.alive(), 0);
    }
}

async fn a_fork_after_cancellation_or_the_end_never_runs() {
    let ran = &*Box::leak(Box::new(AtomicBool::new(false)));
    let fork_each_kind = move |s: &scope::Scope| {
        assert!(s.is_cancelled());
        s.fork(async move { Ok(ran.store(true, SeqCst)) });
        s.fork_blocking(move |_| Ok(ran.store(true, SeqCst)));
        s.fork_graceful(|_| {
            ran.store(true, SeqCst);
            async { Ok(()) }
        });
    };
    scope(async |s| {
        s.cancel();
        Ok(fork_each_kind(&s))
    })
    .await
    .unwrap();
    let failed = scope(async |s| {
        let _forks_when_dropped = OnDrop(|| fork_each_kind(&s));
        s.fork(async { Err::<(), _>(anyhow!("no")) });
        pending::<Result<()>>().await
    });
    assert!(failed.await.is_err());
    fork_each_kind(&scope(async |s| Ok(s)).await.unwrap());
    yield_now().await;
    assert!(!ran.load(SeqCst));
}

async fn a_dropped_outermost_scope_cancels_its_children() {
    let census = Census::default();
    let mut dropped = Box::pin(scope(async |s| Ok(drop(s.fork(census.parked())))));
    poll_once(dropped.as_mut()).await;
    assert_eq!(census.alive(), 1);
    drop(dropped);
    until(|| census.alive() == 0).await;
}

async fn a_child_forks_siblings_through_a_clone() {
    let failed = scope(async |s| {
        let siblings = s.clone();
        s.fork(async move {
            yield_now().await;
            siblings.fork(async { Err::<(), _>(anyhow!("late sibling")) });
            Ok(())
        });
        Ok(())
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "late sibling");
}

async fn a_chain_of_20_000_scopes_is_cancelled_and_drained() {
    type Link = Pin<Box<dyn Future<Output = Result<()>> + Send>>;
    fn link(left: usize, token: Census, bottom: oneshot::Sender<()>) -> Link {
        Box::pin(scope(async move |s| {
            if left == 0 {
                bottom.send(()).unwrap();
            } else {
                s.fork(link(left - 1, token.clone(), bottom));
            }
            token.parked().await
        }))
    }
    let census = Census::default();
    let (bottom, reached) = oneshot::channel();
    let failed = scope::<()>(async |s| {
        s.fork(link(20_000, census.clone(), bottom));
        reached.await?;
        bail!("{} nodes", s.tree().to_string().lines().count())
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "40003 nodes");
    assert_eq!(census.alive(), 0);
}

async fn a_wide_scope_drops_every_child_and_every_value() {
    let census = Census::default();
    let ended = scope(async |s| {
        let mut kept = Vec::new();
        for index in 0..1_000 {
            s.fork(census.parked());
            let fork = s.fork(std::future::ready(Ok(census.clone())));
            kept.extend((index % 2 == 0).then_some(fork));
        }
        let values = futures_util::future::join_all(kept).await;
        s.cancel();
        Ok(values)
    });
    let values = ended.await.unwrap();
    assert_eq!((values.len(), census.alive()), (500, 500));
}
