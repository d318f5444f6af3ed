//! Marks on free functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use kernel::prelude::*;
use kernel::{Collected, Restart, Stopping};
use tokio::time::sleep;

use crate::{Log, planned};

const SECOND: Duration = Duration::from_secs(1);

#[config(section = "sweep")]
#[derive(serde::Deserialize)]
struct Sweep {
    seconds: u32,
}

#[kernel::input]
#[derive(Default)]
struct Counter(AtomicU32);

/// Numbered from 1.
struct Session(u32, Log);

impl Session {
    fn close(self) {
        self.1.push(format!("close {}", self.0));
    }
}

#[subsystem(restart, stop = Session::close)]
fn session(counter: &Counter, log: &Log) -> Session {
    Session(counter.0.fetch_add(1, Relaxed) + 1, log.clone())
}

fn select<S: kernel::Node>() -> (kernel::Builder, Log) {
    let (builder, log) = Log::select::<S>();
    (builder.input(Counter::default()), log)
}

#[kernel::task]
async fn deliver(stopping: Stopping, Session(number, log): &Session) {
    log.push(format!("deliver {number}"));
    stopping.requested().await;
    sleep(SECOND).await;
    log.push(format!("delivered {number}"));
}

#[tokio::test(start_paused = true)]
async fn a_task_follows_what_it_uses_and_ends_before_it() {
    let (builder, log) = select::<deliver>();
    let app = builder.boot().await.unwrap();
    sleep(SECOND).await;
    app.handle().restart::<session>().await.unwrap();
    sleep(SECOND).await;
    app.shutdown().await.unwrap();
    let generation = |n| [format!("deliver {n}"), format!("delivered {n}"), format!("close {n}")];
    assert_eq!(log.take(), [generation(1), generation(2)].concat());
}

#[kernel::task(restart = Restart::new().limit(sweep.seconds, SECOND * 60), name = "flaky")]
async fn fail(sweep: &Sweep, session: Arc<Session>) -> kernel::Result<()> {
    session.1.push(format!("run {} of {}", session.0, sweep.seconds));
    anyhow::bail!("no luck")
}

#[tokio::test(start_paused = true)]
async fn restart_on_a_task_is_the_marks_and_its_last_failure_is_fatal() {
    let (builder, log) = select::<fail>();
    let app = builder.set("sweep.seconds", "2").boot().await.unwrap();
    let error = app.wait().await.unwrap_err().to_string();
    assert!(error.contains("`flaky`") && error.contains("no luck"), "{error}");
    assert_eq!(log.take(), ["run 1 of 2", "run 1 of 2", "run 1 of 2", "close 1"]);
}

#[kernel::every(SECOND * sweep.seconds, optional)]
fn sweep(sweep: &Sweep, log: &Log) {
    log.push(format!("sweep {}", sweep.seconds));
}

#[kernel::check("10s", timeout = SECOND * *seconds)]
async fn probe(Sweep { seconds }: &Sweep) {
    sleep(SECOND * (seconds + 1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_period_and_a_timeout_may_come_from_the_parameters() {
    let (builder, log) = Log::select::<sweep>();
    let app = builder.select::<probe>().set("sweep.seconds", "3").boot().await.unwrap();
    sleep(SECOND * 7).await;
    assert_eq!(log.take(), ["sweep 3"; 3]);
    let health = app.handle().health();
    assert_eq!(health.subsystem("probe").unwrap().checks().len(), 1);
    assert!(!health.is_ready());
}

#[test]
fn a_marked_function_takes_the_keys_of_a_subsystem() {
    let builder = Log::select::<sweep>().0.select::<probe>().without::<sweep>();
    assert_eq!(planned(&builder), ["probe"]);
}

#[derive(Clone)]
struct Command(String);

#[kernel::contribute]
fn help() -> Command {
    Command("help".into())
}

#[kernel::contribute(on_demand)]
async fn status(session: &Session) -> std::io::Result<Command> {
    tokio::task::yield_now().await;
    Ok(Command(format!("status {}", session.0)))
}

#[subsystem(on_demand)]
fn console(commands: Collected<Command>) -> Vec<Command> {
    commands.into_iter().collect()
}

#[kernel::task(on_demand)]
async fn announce(commands: Collected<Command>, log: &Log) {
    log.push(commands.iter().map(|command| &*command.0).collect::<Vec<_>>().join(", "));
}

#[tokio::test]
async fn a_collector_needs_restart_only_if_a_contributor_can_really_restart() {
    let app = Kernel::builder().select::<console>().boot().await.unwrap();
    assert_eq!(app.get::<console>()[0].0, "help");

    let both = || select::<console>().0.select::<status>();
    let error = both().plan().unwrap_err().to_string();
    assert!(error.contains("`status`") && error.contains("add `restart` to `console`"), "{error}");
    assert!(both().replace_with::<session>(Session(0, Log::default())).plan().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_marked_collector_follows_its_contributors() {
    let (builder, log) = select::<announce>();
    let app = builder.select::<status>().boot().await.unwrap();
    sleep(SECOND).await;
    app.handle().restart::<session>().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(log.take(), ["help, status 1", "close 1", "help, status 2"]);
}

struct Ticker(Log);

#[subsystem]
impl Ticker {
    fn new(log: &Log) -> Self {
        Self(log.clone())
    }

    #[kernel::every("1s")]
    fn tick(&self) {
        self.0.push("tick");
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_may_spell_its_mark_as_a_function_does() {
    let (builder, log) = Log::select::<Ticker>();
    let _app = builder.boot().await.unwrap();
    sleep(SECOND / 2).await;
    assert_eq!(log.take(), ["tick"]);
}
