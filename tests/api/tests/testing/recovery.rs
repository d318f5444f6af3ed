//! A rehearsal of the constructors, tasks and restarts of a sound graph.

use std::cell::RefCell;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use kernel::prelude::*;
use kernel::testing::{Fault, Rehearsal, transcript};
use kernel::{Builder, Stage, Stopping, Wanted};
use tokio::task::yield_now;

struct Pool;

#[subsystem(on_demand, retry, restart)]
impl Pool {
    async fn new() -> Self {
        for _ in 0..3 {
            yield_now().await;
        }
        Self
    }

    #[task]
    async fn listen(&self) {
        pending().await
    }

    #[check("5s")]
    async fn ping(&self) {}
}

#[subsystem(on_demand, restart)]
struct Worker {
    #[inject]
    _pool: Arc<Pool>,
}

#[kernel::hooks]
impl Worker {
    #[task(restart)]
    async fn work(&self, stopping: Stopping) {
        stopping.requested().await;
    }

    #[every("1h")]
    async fn sweep(&self) {}
}

pub struct Cache;

#[subsystem(on_demand, optional, restart)]
impl Cache {
    fn new() -> Self {
        Self
    }
}

struct Stats;

#[subsystem(on_demand, optional)]
impl Stats {
    fn new(cx: &Start<Self>) -> Self {
        static BOOTS: AtomicU32 = AtomicU32::new(0);
        cx.spawn(format!("port {}", BOOTS.fetch_add(1, Ordering::Relaxed)), pending());
        Self
    }
}

struct Api;

#[subsystem(on_demand)]
impl Api {
    fn new(_: Wanted<Worker>, _: Wanted<Cache>, _: Wanted<Stats>, cx: &Start<Self>) -> Self {
        cx.spawn_blocking("warm", |_| Ok(()));
        Self
    }

    #[stop]
    fn close(self) {}
}

fn sound() -> Builder {
    Kernel::builder().select::<Api>().policy(FailurePolicy::Degrade)
}

#[tokio::test(start_paused = true)]
async fn the_table_says_how_the_kernel_recovers_from_each_case() {
    let table = Rehearsal::new(sound).run().await.unwrap().to_string();
    let rows: Vec<_> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "Api task warm error, panic shuts down everything ok",
        "Cache start error, panic, hang degrades Cache ok",
        "Pool start error, panic retries - ok",
        "Pool start hang rolls back everything ok",
        "Pool start cancel@1 to 3 interrupted everything ok",
        "Pool task listen error, panic rebuilds Pool, Worker ok",
        "Pool - restart rebuilds Pool, Worker ok",
        "Worker task sweep error, panic runs - ok",
        "Worker task work error, panic restarts task - ok",
        "Worker - restart rebuilds Worker ok",
        "68 cases, 0 failed",
    ] {
        assert!(rows.iter().any(|printed| printed == row), "no `{row}` in\n{table}");
    }
    let renamed = |row: &&String| row.starts_with("Stats task port");
    assert!(rows.iter().find(renamed).unwrap().ends_with("error, panic degrades - ok"), "{table}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sound_graph_passes_on_threads_and_a_real_clock() {
    let kernel = || sound().policy(FailurePolicy::FailFast).schedule(Schedule::Eager);
    assert_eq!(Rehearsal::new(kernel).run().await.unwrap().outcomes().len(), 68);
}

#[tokio::test(start_paused = true)]
async fn the_exercise_runs_once_the_kernel_has_recovered() {
    let (latest, seen) = (RefCell::new(None), RefCell::new(Vec::new()));
    let kernel = || {
        let builder = sound();
        latest.replace(Some(builder.handle()));
        builder
    };
    let rehearsal = Rehearsal::new(kernel).exercise(async |case| {
        let health = latest.take().unwrap().health();
        anyhow::ensure!(health.is_ready(), "not ready");
        if health.subsystem("Worker").unwrap().generation() == 2 {
            seen.borrow_mut().push(case.to_string());
        }
        Ok(())
    });
    rehearsal.run().await.unwrap();
    let expected =
        ["Pool/listen:task:error", "Pool/listen:task:panic", "Pool:restart", "Worker:restart"];
    assert_eq!(seen.take(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_waits_very_often_is_cancelled_at_even_distances_and_the_table_says_so() {
    let pool = || Kernel::builder().select::<Pool>();
    let report = Rehearsal::new(pool).max_cancellations(2).run().await.unwrap();
    let ran = |wait| report.outcome(&format!("Pool:start:cancel@{wait}")).is_some();
    assert_eq!([1, 2, 3].map(ran), [true, false, true]);
    assert!(report.to_string().contains("`Pool` waits 3 times"), "{report}");

    let replay = Rehearsal::new(pool).max_cancellations(2).only("pool:start:cancel@2");
    assert_eq!(replay.run().await.unwrap().outcomes()[1].case().fault(), Some(Fault::Cancel(2)));
}

#[tokio::test(start_paused = true)]
async fn an_injected_fault_strikes_each_attempt_and_needs_a_hook_that_exists() {
    let pool = || Kernel::builder().select::<Pool>().start_timeout(Duration::from_secs(1));
    let kernel = pool().inject::<Pool>(Stage::Start, Fault::Error);
    let handle = kernel.handle();
    kernel.boot().await.unwrap_err();
    let lines = transcript(&handle.events());
    assert_eq!(lines[..2], ["retry Pool: error"; 2]);
    assert_eq!(lines.last().unwrap(), "start Pool: error");

    let error = pool().inject::<Pool>(Stage::Initialize, Fault::Error).boot().await.unwrap_err();
    assert!(error.to_string().contains("its constructor is `Stage::Start`"), "{error}");
}

#[subsystem(on_demand, restart)]
struct Pages {
    #[inject]
    _pool: Arc<Pool>,
}

#[kernel::hooks]
impl Pages {
    #[contribute]
    fn routes(self: Arc<Self>) -> axum::Router {
        axum::Router::new().route("/", axum::routing::get(async || "ok")).with_state(self)
    }
}

#[tokio::test]
async fn the_web_server_passes_with_a_contributor_that_restarts() {
    let kernel = || {
        let selected = Kernel::builder().select::<Pages>().select::<kernel::http::Web>();
        selected.set("http.addr", "127.0.0.1:0")
    };
    let report = Rehearsal::new(kernel).run().await.unwrap();
    assert_eq!(report.outcome("Pool:restart").unwrap().rebuilt(), ["Pool", "Pages"]);
}

#[kernel::cron("0 3 1 1 *", on_demand)]
async fn yearly(_: &Pool) {}

#[tokio::test(start_paused = true)]
async fn a_cron_task_meets_its_faults_without_waiting_for_its_time() {
    let kernel = || Kernel::builder().select::<yearly>();
    let report = Rehearsal::new(kernel).run().await.unwrap();
    let lines = transcript(report.outcome("yearly/yearly:task:panic").unwrap().events());
    assert!(lines.contains(&"task yearly/yearly: panic".to_owned()), "{lines:?}");
}
