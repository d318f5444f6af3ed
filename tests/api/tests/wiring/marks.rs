//! Each mark reaches the task builder with what was written on it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use kernel::prelude::*;
use kernel::{Restart, Stopping};
use tokio::time::sleep;

use crate::Log;

const SECOND: Duration = Duration::from_secs(1);

#[subsystem]
struct Worker(#[inject] Arc<Log>);

#[kernel::hooks]
impl Worker {
    #[task]
    async fn cancelled(&self) {
        self.0.push("running");
        std::future::pending::<()>().await;
        self.0.push("not cancelled");
    }

    #[task]
    async fn graceful(self: Arc<Self>, stopping: Stopping) -> std::io::Result<()> {
        stopping.requested().await;
        sleep(SECOND).await;
        self.0.push("drained");
        Ok(())
    }

    #[stop]
    async fn close(self) {
        self.0.push("closed");
    }

    #[cfg(any())]
    #[task]
    async fn compiled_out(&self) {}
}

#[tokio::test(start_paused = true)]
async fn tasks_are_cancelled_or_awaited_and_then_stop_gets_the_value_back() {
    let (builder, log) = Log::select::<Worker>();
    let app = builder.boot().await.unwrap();
    sleep(SECOND).await;
    let tree = app.handle().tasks().to_string();
    assert!(tree.contains("graceful") && tree.contains("wiring/marks.rs:"), "{tree}");
    app.shutdown().await.unwrap();
    assert_eq!(log.take(), ["running", "drained", "closed"]);
}

struct Flaky(Arc<Log>);

#[subsystem]
impl Flaky {
    fn new(log: Arc<Log>) -> Self {
        Self(log)
    }

    #[task(restart)]
    async fn consume(&self, stopping: Stopping) -> kernel::Result<()> {
        self.0.push("attempt");
        if self.0.0.lock().unwrap().len() < 30 {
            bail!("no broker");
        }
        stopping.requested().await;
        self.0.push("asked to stop");
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_bare_restart_never_gives_up_and_still_stops_gracefully() {
    let (builder, log) = Log::select::<Flaky>();
    let app = builder.boot().await.unwrap();
    sleep(3600 * SECOND).await;
    app.shutdown().await.unwrap();
    assert_eq!(log.take(), [vec!["attempt"; 30], vec!["asked to stop"]].concat());
}

struct Limited {
    log: Arc<Log>,
    restarts: u32,
}

#[subsystem]
impl Limited {
    fn new(log: Arc<Log>) -> Self {
        Self { log, restarts: 2 }
    }

    #[task(restart = Restart::new().limit(self.restarts, 3600 * SECOND))]
    async fn consume(&self) -> kernel::Result<()> {
        self.log.push("attempt");
        bail!("no broker")
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_past_its_limit_fails_under_its_methods_name() {
    let (builder, log) = Log::select::<Limited>();
    let error = builder.run(std::future::pending::<kernel::Result<()>>()).await.unwrap_err();
    assert_eq!(error.failures()[0].task(), Some("consume"));
    assert_eq!(log.take().len(), 3);
}

#[kernel::input]
struct Period(Duration);

#[subsystem]
struct Janitor {
    #[inject]
    log: Arc<Log>,
    #[inject]
    period: Arc<Period>,
}

#[kernel::hooks]
impl Janitor {
    #[every("1m")]
    async fn sweep(&self) -> kernel::Result<()> {
        self.log.push("sweep");
        bail!("a failed run is followed by the next")
    }

    #[every(self.period.0)]
    fn count(&self) {
        self.log.push("count");
    }

    #[stop]
    fn close(&self) -> kernel::Result<()> {
        bail!("cannot close")
    }
}

#[tokio::test(start_paused = true)]
async fn every_runs_at_once_and_then_on_a_literal_or_computed_period() {
    let (builder, log) = Log::select::<Janitor>();
    let app = builder.input(Period(45 * SECOND)).boot().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(log.take().len(), 2);
    sleep(120 * SECOND).await;
    assert_eq!(log.take(), ["count", "sweep", "count", "sweep"]);
    let error = app.shutdown().await.unwrap_err();
    assert!(error.to_string().contains("cannot close"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_computed_period_of_zero_is_an_error_that_names_the_method() {
    let error = Log::select::<Janitor>().0.input(Period(Duration::ZERO)).boot().await.unwrap_err();
    assert!(error.to_string().contains("the period of `count` must be longer"), "{error}");
}

#[subsystem]
struct Probe(#[inject] Arc<Log>);

#[kernel::hooks]
impl Probe {
    #[check("10s", timeout = "1s")]
    async fn ping(&self) {
        if !self.0.take().is_empty() {
            sleep(5 * SECOND).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_shows_in_health_and_keeps_its_timeout() {
    let (builder, log) = Log::select::<Probe>();
    let app = builder.boot().await.unwrap();
    let check = || {
        let health = app.handle().health();
        let check = &health.subsystem("Probe").unwrap().checks()[0];
        (check.name().to_owned(), check.problem().is_some())
    };
    sleep(SECOND).await;
    assert_eq!(check(), ("ping".into(), false));
    log.push("be slow");
    sleep(11 * SECOND).await;
    assert_eq!(check(), ("ping".into(), true));
    app.shutdown().await.unwrap();
}
