//! One planted bug for each kind of thing that a rehearsal finds.

use std::cell::RefCell;
use std::future::pending;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernel::prelude::*;
use kernel::testing::{Rehearsal, RehearsalError};
use kernel::{Builder, Stopping, Wanted};
use tokio::sync::watch;
use tokio::task::{JoinHandle, yield_now};

use crate::recovery::Cache;
use crate::rehearsal::failed_cases;

/// Outlives each kernel, as a static or a library's registry would.
#[kernel::input]
#[derive(Clone, Default)]
struct Registry(Arc<Mutex<Vec<Arc<dyn Send + Sync>>>>);

impl Registry {
    fn add(&self, value: Arc<dyn Send + Sync>) {
        self.0.lock().unwrap().push(value);
    }

    fn clear(&self) -> usize {
        self.0.lock().unwrap().drain(..).count()
    }
}

async fn findings(kernel: impl Fn() -> Builder) -> RehearsalError {
    let latest = RefCell::new(Registry::default());
    let with_registry = || {
        latest.take();
        kernel().input(latest.borrow().clone())
    };
    Rehearsal::new(with_registry).run().await.unwrap_err()
}

#[track_caller]
fn assert_found(error: &RehearsalError, cases: &[&str], problem: &str) {
    assert_eq!(failed_cases(error), cases, "{error}");
    for case in cases {
        let problems = error.report().outcome(case).unwrap().problems();
        assert!(problems.iter().any(|found| found.contains(problem)), "{error}");
    }
}

struct Db;

#[subsystem(on_demand)]
impl Db {
    fn new() -> Self {
        Self
    }
}

/// Nothing ends its helper if the constructor is dropped at the second or third of its four waits.
struct Handshaker;

#[subsystem(on_demand)]
impl Handshaker {
    async fn new(_: &Registry) -> Self {
        yield_now().await;
        let helper: JoinHandle<()> = tokio::spawn(pending());
        yield_now().await;
        yield_now().await;
        helper.abort();
        yield_now().await;
        Self
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_a_cancelled_constructor_leaves_is_found_at_exactly_those_points() {
    let error = findings(|| Kernel::builder().select::<Handshaker>()).await;
    let mut cases = failed_cases(&error);
    // Where a plain shutdown request lands depends on the scheduler.
    cases.retain(|case| case != "Handshaker:start:shutdown");
    assert_eq!(cases, ["Handshaker:start:cancel@2", "Handshaker:start:cancel@3"], "{error}");
    assert!(error.to_string().contains("1 task(s) from `tokio::spawn`"), "{error}");
}

/// Takes its clone of `Db` back only if the constructor gets to its end.
struct Lender;

#[subsystem(on_demand)]
impl Lender {
    async fn new(db: Arc<Db>, registry: &Registry) -> Self {
        tokio::time::sleep(Duration::from_millis(1)).await;
        registry.add(db);
        yield_now().await;
        registry.clear();
        Self
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_a_cancelled_constructor_leaves_is_found() {
    let error = findings(|| Kernel::builder().select::<Lender>()).await;
    assert_found(&error, &["Lender:start:cancel@2"], "1 clone of the `Arc` of `Db` outlived");
}

#[subsystem(on_demand, phase = Foundation)]
#[derive(Providers)]
struct Disk {
    #[provide]
    _path: &'static str,
}

impl Lifecycle for Disk {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { _path: "" })
    }
}

/// The same in the long form, whose `discard` should have taken it back.
#[subsystem(on_demand, phase = Services, depends_on = [Disk, Registry])]
struct Indexer;

impl Lifecycle for Indexer {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        cx.of::<Registry>().add(DiskContext::current());
        yield_now().await;
        cx.of::<Registry>().clear();
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_context_that_a_cancelled_start_leaves_is_found() {
    let error = findings(|| Kernel::builder().select::<Indexer>()).await;
    assert_found(&error, &["Indexer:start:cancel@2"], "the context of `Disk` outlived");
}

struct Hoarder;

#[subsystem(on_demand)]
impl Hoarder {
    fn new(db: Arc<Db>, registry: &Registry) -> Self {
        registry.add(db);
        Self
    }
}

#[tokio::test(start_paused = true)]
async fn a_leaked_value_is_found_unless_allowed() {
    let error = findings(|| Kernel::builder().select::<Hoarder>()).await;
    assert_found(&error, &["clean"], "1 clone of the `Arc` of `Db` outlived");

    let registry = Registry::default();
    let kernel = || Kernel::builder().select::<Hoarder>().input(registry.clone());
    Rehearsal::new(kernel).allow_leaks().run().await.unwrap();
}

/// Its `#[stop]` waits for a word that a failed task never gives.
struct Outbox(watch::Sender<bool>);

#[subsystem(on_demand)]
impl Outbox {
    fn new(_: &Registry) -> Self {
        Self(watch::Sender::new(false))
    }

    #[task]
    async fn deliver(&self, stopping: Stopping) {
        stopping.requested().await;
        self.0.send_replace(true);
    }

    #[stop]
    async fn flush(&self) -> kernel::Result<()> {
        self.0.subscribe().wait_for(|&flushed| flushed).await?;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_relies_on_a_task_that_failed_is_found() {
    let error = findings(|| Kernel::builder().select::<Outbox>()).await;
    let cases = ["Outbox/deliver:task:error", "Outbox/deliver:task:panic"];
    assert_found(&error, &cases, "`Outbox` failed to stop: timed out");
}

/// Its supervised task takes the receiver, so there is none for a second run.
struct Consumer(Mutex<Option<()>>);

#[subsystem(on_demand)]
impl Consumer {
    fn new(_: &Registry) -> Self {
        Self(Mutex::new(Some(())))
    }

    #[task(restart)]
    async fn consume(&self) -> kernel::Result<()> {
        anyhow::ensure!(self.0.lock().unwrap().take().is_some(), "the receiver is gone");
        pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_supervised_task_that_cannot_run_twice_is_found() {
    let error = findings(|| Kernel::builder().select::<Consumer>()).await;
    let cases = ["Consumer/consume:task:error", "Consumer/consume:task:panic"];
    assert_found(&error, &cases, "failed after the restart: the receiver is gone");
}

/// Never gives its port back.
struct Binder;

#[subsystem(on_demand, restart)]
impl Binder {
    fn new(registry: &Registry) -> kernel::Result<Self> {
        let taken = registry.clear() > 0;
        registry.add(Arc::new(()));
        anyhow::ensure!(!taken, "address in use");
        Ok(Self)
    }
}

#[tokio::test(start_paused = true)]
async fn a_subsystem_that_cannot_be_built_twice_is_found() {
    let error = findings(|| Kernel::builder().select::<Binder>()).await;
    assert_found(&error, &["Binder:restart"], "`Binder` failed to start: address in use");
}

/// Keeps the first generation of what it only wants.
struct Clinger {
    _cache: Option<Arc<Cache>>,
}

#[subsystem(on_demand)]
impl Clinger {
    fn new(cache: Wanted<Cache>, _: &Registry) -> Self {
        Self { _cache: cache.get() }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_generation_that_is_still_held_is_found() {
    let error = findings(|| Kernel::builder().select::<Clinger>()).await;
    assert_found(&error, &["Cache:restart"], "1 clone of the `Arc` of `Cache` outlived");
}

struct Fickle;

#[subsystem(on_demand)]
impl Fickle {
    fn new(_: &Registry, cx: &Start<Self>) -> Self {
        static BOOTS: AtomicU32 = AtomicU32::new(0);
        if BOOTS.fetch_add(1, Ordering::Relaxed) == 0 {
            cx.spawn("once", pending());
        }
        Self
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_whose_task_never_comes_is_not_a_pass() {
    let error = findings(|| Kernel::builder().select::<Fickle>()).await;
    assert_found(&error, &["Fickle/once:task:error", "Fickle/once:task:panic"], "never triggered");
}

/// Connects only the first time, and says so in its health check alone.
struct Lapsed {
    connected: bool,
}

thread_local! {
    static LAPSED_BUILDS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

#[subsystem(on_demand, restart)]
impl Lapsed {
    fn new(_: &Registry) -> Self {
        Self { connected: LAPSED_BUILDS.replace(LAPSED_BUILDS.get() + 1) == 0 }
    }

    #[check("5s")]
    async fn connection(&self) -> kernel::Result<()> {
        anyhow::ensure!(self.connected, "not connected");
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_health_check_that_never_passes_after_a_restart_is_found() {
    let error = findings(|| {
        LAPSED_BUILDS.set(0);
        Kernel::builder().select::<Lapsed>()
    });
    assert_found(
        &error.await,
        &["Lapsed:restart"],
        "check `connection` of `Lapsed` has not passed",
    );
}
