//! Destructors, formatters, hooks and wakers that panic or block.

use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Wake, Waker};
use std::time::Duration;

use anyhow::{anyhow, bail};
use kernel::context::{Bindings, Context};
use kernel::scope::{AwaitAll, FirstSuccess, Until, join_all, race, with_policy};
use kernel::{Result, scope};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::block_in_place;
use tracing::{Subscriber, span};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::rules::support::{
    Census, Log, OnDrop, bounded, panic_of, poll_once, quiet_panic, until,
};

on_both_runtimes!(
    a_later_error_that_panics_leaves_the_first_standing,
    a_later_panic_whose_payload_panics_leaves_the_first_standing,
    an_unreturned_value_that_panics_leaves_the_failure_standing,
    a_context_that_panics_in_a_childs_hands_fails_the_scope,
    a_waker_that_panics_does_not_spare_the_children,
    a_cancelled_child_that_polls_in_a_loop_never_sees_the_interruption,
);

/// An error that panics when it is formatted, and again when it is dropped.
struct Broken;

impl fmt::Debug for Broken {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        quiet_panic("Debug")
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        quiet_panic("Display")
    }
}

impl std::error::Error for Broken {}

impl Context for Broken {}

impl Drop for Broken {
    fn drop(&mut self) {
        quiet_panic("Drop");
    }
}

/// Holds a thread until the test opens it, and notes if the test never got that far.
struct Gate {
    reached: mpsc::Sender<()>,
    opened: Mutex<mpsc::Receiver<()>>,
    timed_out: Arc<AtomicBool>,
}

impl Gate {
    /// Also a wait for the thread's arrival, and what opens the gate when dropped.
    fn new(timed_out: &Arc<AtomicBool>) -> (Self, impl FnOnce() + use<>, mpsc::Sender<()>) {
        let ((reached, arrival), (key, opened)) = (mpsc::channel(), mpsc::channel());
        let gate = Self { reached, opened: Mutex::new(opened), timed_out: timed_out.clone() };
        (gate, move || arrival.recv().unwrap(), key)
    }

    fn pass(&self) {
        self.reached.send(()).unwrap();
        let opened = self.opened.lock().unwrap().recv_timeout(Duration::from_secs(20));
        self.timed_out.store(opened == Err(mpsc::RecvTimeoutError::Timeout), SeqCst);
    }
}

async fn a_later_error_that_panics_leaves_the_first_standing() {
    let failed = scope::<()>(async |s| {
        s.fork_graceful::<(), _>(|stopping| async move {
            stopping.requested().await;
            Err(Broken.into())
        });
        bail!("first")
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "first");
}

async fn a_later_panic_whose_payload_panics_leaves_the_first_standing() {
    let census = Census::default();
    let panicked = scope::<()>(async |s| {
        let _second = OnDrop(|| std::panic::resume_unwind(Box::new(Broken)));
        s.fork(census.parked());
        s.fork(async { quiet_panic("first") }).await
    });
    assert_eq!((panic_of(panicked).await, census.alive()), ("first", 0));
}

async fn an_unreturned_value_that_panics_leaves_the_failure_standing() {
    let failed = scope(async |s| {
        s.fork_graceful::<(), _>(|_| async { bail!("the child's") });
        Ok(Broken)
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "the child's");
    let panicked = with_policy(AwaitAll::new(), async |s| {
        s.fork(async { Ok(Broken) });
        until(|| s.tree().nodes().len() == 1).await;
        quiet_panic("the body's")
    });
    assert_eq!(panic_of(panicked).await, "the body's");
}

async fn a_context_that_panics_in_a_childs_hands_fails_the_scope() {
    let panicked = scope(async |s| {
        let (release, released) = oneshot::channel();
        Bindings::new().with(Broken).enter_sync(|| s.fork(async { Ok(released.await?) }));
        Ok(release.send(()))
    });
    assert_eq!(panic_of(panicked).await, "Drop");
}

async fn a_waker_that_panics_does_not_spare_the_children() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            quiet_panic("waker");
        }
    }
    let census = Census::default();
    let mut failed = pin!(scope(async |s| {
        s.fork(census.parked());
        s.fork::<(), _>(async { bail!("first") });
        pending::<Result<()>>().await
    }));
    let waker = Waker::from(Arc::new(Panics));
    if failed.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending() {
        until(|| census.alive() == 0).await;
        assert_eq!(failed.await.unwrap_err().to_string(), "first");
    }
}

async fn a_cancelled_child_that_polls_in_a_loop_never_sees_the_interruption() {
    let saw_it = Arc::new(AtomicBool::new(false));
    let ended = scope(async |s| {
        let (outer, saw_it) = (s.clone(), saw_it.clone());
        s.fork(async move {
            let mut inner = pin!(scope(async |_| pending::<Result<()>>().await));
            outer.cancel();
            for _ in 0..1_000 {
                let polled = std::future::poll_fn(|cx| inner.as_mut().poll(cx).is_ready().into());
                if polled.await {
                    return Ok(saw_it.store(true, SeqCst));
                }
            }
            inner.await
        });
        Ok(())
    });
    ended.await.unwrap();
    assert!(!saw_it.load(SeqCst));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_typed_scope_that_a_cancelled_child_blocks_on_leaves_the_first_error_standing() {
    let (opened, is_open) = oneshot::channel();
    let failed = scope::<()>(async |s| {
        let inner = scope::typed(async |_| {
            opened.send(()).unwrap();
            pending::<Result<()>>().await
        });
        s.fork(async { block_in_place(|| Handle::current().block_on(inner)) });
        is_open.await?;
        bail!("first")
    });
    assert_eq!(bounded(failed).await.unwrap_err().to_string(), "first");
}

#[tokio::test]
async fn an_error_that_cannot_be_formatted_is_logged_all_the_same() {
    let (log, _guard) = Log::capture();
    let runners = [Err(Broken.into()), Err(anyhow!("sound")), Ok(1)].map(std::future::ready);
    assert_eq!(race(runners).await.unwrap(), 1);
    a_later_error_that_panics_leaves_the_first_standing().await;
    assert_eq!(log.text().matches("formatting it panicked").count(), 2, "{}", log.text());
    assert!(log.text().contains("sound"));
}

#[tokio::test]
async fn values_that_a_policy_discards_leave_its_result_standing() {
    let results = [Ok(Broken), Ok(Broken), Err(anyhow!("first"))].map(std::future::ready);
    assert_eq!(join_all(results).await.unwrap_err().to_string(), "first");

    let winner = with_policy(FirstSuccess::new(), async |s| {
        s.fork_graceful(async |stopping| Ok(stopping.requested().await).map(|()| Some(Broken)));
        Ok(s.fork(async { Ok(None) }))
    });
    assert!(winner.await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_panics_on_every_event_leaves_the_first_error_standing() {
    struct Panics;
    impl<S: Subscriber> Layer<S> for Panics {
        fn on_event(&self, _: &tracing::Event<'_>, _: layer::Context<'_, S>) {
            quiet_panic("subscriber");
        }
    }
    let _everywhere = Log::capture();
    let _guard = tracing::subscriber::set_default(tracing_subscriber::registry().with(Panics));
    let failed = scope::<()>(async |s| {
        s.fork_graceful(|_| pending::<Result<()>>());
        s.fork_graceful::<(), _>(async |_| bail!("second"));
        bail!("first")
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "first");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_later_error_that_blocks_in_its_formatter_does_not_delay_the_cancellation() {
    struct Slow(Gate);
    impl fmt::Debug for Slow {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.pass();
            f.write_str("slow")
        }
    }
    let _everywhere = Log::capture();
    let (timed_out, census) = (Arc::default(), Census::default());
    let (gate, arrival, key) = Gate::new(&timed_out);
    let mut failed = pin!(scope::typed::<(), Option<Slow>, _>(async |s| {
        let token = census.clone();
        s.fork(async move { Ok((token, pending::<()>().await)) });
        s.fork_blocking::<(), _>(move |stopping| {
            Handle::current().block_on(stopping.requested());
            Err(Some(Slow(gate)))
        });
        Err(None)
    }));
    poll_once(failed.as_mut()).await;
    arrival();
    bounded(until(|| census.alive() == 0)).await;
    drop(key);
    assert!(matches!(failed.await, Err(None)));
    assert!(!timed_out.load(SeqCst));
}

#[tokio::test]
async fn the_error_that_a_predicate_panics_on_is_logged() {
    let (log, _guard) = Log::capture();
    let policy = Until::new(|_: &Result<()>| quiet_panic("predicate"));
    let panicked = with_policy(policy, async |s| Ok(s.fork(async { bail!("unseen") })));
    assert_eq!(panic_of(panicked).await, "predicate");
    assert!(log.text().contains("unseen"), "{}", log.text());
}

#[tokio::test]
async fn a_subscriber_that_panics_on_entering_a_span_does_not_lose_a_childs_error() {
    struct PanicsInTasks;
    impl<S: Subscriber> Layer<S> for PanicsInTasks {
        fn on_enter(&self, _: &span::Id, _: layer::Context<'_, S>) {
            if tokio::task::try_id().is_some() {
                quiet_panic("subscriber");
            }
        }
    }
    let _everywhere = Log::capture();
    let _guard =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(PanicsInTasks));
    let failed = scope(async |s| {
        tracing::info_span!("request").in_scope(|| s.fork::<(), _>(async { bail!("the child's") }));
        Ok(())
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "the child's");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dropping_a_fork_does_not_wait_for_a_destructor_in_its_child() {
    struct Blocks(Gate);
    impl Context for Blocks {}
    impl Drop for Blocks {
        fn drop(&mut self) {
            self.0.pass();
        }
    }
    let (timed_out, census) = (Arc::default(), Census::default());
    let (gate, arrival, key) = Gate::new(&timed_out);
    let ended = scope(async |s| {
        let ((release, released), token) = (oneshot::channel(), census.clone());
        let child = async { Ok(released.await.map(|()| token)?) };
        let fork = Bindings::new().with(Blocks(gate)).enter_sync(|| s.fork(child));
        release.send(()).unwrap();
        arrival();
        drop(fork);
        assert_eq!(census.alive(), 0);
        Ok(drop(key))
    });
    ended.await.unwrap();
    assert!(!timed_out.load(SeqCst));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dropping_a_scope_does_not_wait_for_a_hook_of_its_policy() {
    let (timed_out, census) = (Arc::default(), Census::default());
    let ((gate, arrival, key), token) = (Gate::new(&timed_out), census.clone());
    let policy = Until::new(move |_: &Result<()>| {
        let _held = &token;
        gate.pass();
        true
    });
    let ended = scope(async |_| {
        let mut inner = Box::pin(with_policy(policy, async |s| Ok(s.fork(async { Ok(()) }))));
        poll_once(inner.as_mut()).await;
        arrival();
        drop(inner);
        Ok(drop(key))
    });
    ended.await.unwrap();
    assert_eq!((timed_out.load(SeqCst), census.alive()), (false, 0));
}
