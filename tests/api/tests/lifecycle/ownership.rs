//! A constructed value comes back to the kernel, and is dropped in its turn.

use std::sync::Arc;

use kernel::context::Bindings;
use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{Handle, Stage};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::built::{Lookup, Table};
use crate::hostile::Turnstile;
use crate::script::{Break, Script, failures, secs};

struct Ledger {
    entries: mpsc::UnboundedSender<u32>,
    consumer: JoinHandle<u32>,
    script: Arc<Script>,
}

#[subsystem]
impl Ledger {
    fn new(script: Arc<Script>) -> Self {
        let (entries, mut received) = mpsc::unbounded_channel();
        let consumer = tokio::spawn(async move {
            let mut sum = 0;
            while let Some(entry) = received.recv().await {
                sum += entry;
            }
            sum
        });
        Self { entries, consumer, script }
    }

    #[contribute]
    fn itself(self: Arc<Self>) -> Arc<Self> {
        self
    }

    #[task]
    async fn idle(&self) {
        std::future::pending().await
    }

    #[stop]
    async fn close(self) -> kernel::Result<()> {
        drop(self.entries);
        self.script.note(format!("sum {}", self.consumer.await?));
        Ok(())
    }
}

/// Its context holds the `Ledger`, and so does what it was read through.
#[subsystem(phase = Runtime, depends_on = [Ledger])]
#[derive(Providers)]
struct Clerk {
    #[provide]
    ledger: Arc<Ledger>,
}

impl Lifecycle for Clerk {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { ledger: Ledger::current() })
    }
}

fn leaks(handle: &Handle) -> Vec<(&'static str, usize)> {
    let leak = |kind: &EventKind| match *kind {
        EventKind::Leaked { subsystem, clones, .. } => Some((subsystem, clones)),
        _ => None,
    };
    handle.events().iter().filter_map(|event| leak(event.kind())).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn a_stop_gets_its_value_back_after_reads_on_many_threads() {
    let script = Script::new();
    let app = script.kernel(Schedule::Eager, &["Clerk"]).boot().await.unwrap();
    let reads = kernel::scope::join_all((0..200).map(|_| async {
        tokio::task::yield_now().await;
        Ledger::with(|ledger| ledger.entries.send(1))?;
        Ledger::current().entries.send(1)?;
        Ok(ClerkContext::with(|clerk| clerk.ledger.entries.send(1))?)
    }));
    app.enter(reads).await.unwrap();
    // Bindings through which it was read outlive it.
    let bindings = app.enter(async { Bindings::capture() }).await;
    bindings.enter_sync(|| Ledger::with(|_| ()));

    app.shutdown().await.unwrap();
    assert_eq!(script.lines(), ["sum 600"]);
    assert_eq!(leaks(&app.handle()), []);
    assert!(bindings.enter_sync(Ledger::try_current).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_takes_self_fails_if_a_clone_has_leaked() {
    let script = Script::new();
    let app = script.kernel(Schedule::Rounds, &["Ledger", "Base"]).boot().await.unwrap();
    let _leaked = app.enter(async { Ledger::current() }).await;
    let error = app.shutdown().await.unwrap_err();
    assert_eq!(failures(&error), [("Ledger", Stage::Stop, Break::Error)]);
    assert!(error.to_string().contains("Ledger>` has leaked"), "{error}");
    assert!(script.has("stop Base ok"));
}

#[tokio::test(start_paused = true)]
async fn a_clone_that_is_let_go_in_a_moment_is_no_leak() {
    let script = Script::new();
    let app = script.kernel(Schedule::Rounds, &["Ledger"]).boot().await.unwrap();
    let ledger = app.enter(async { Ledger::current() }).await;
    tokio::spawn(async move {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        ledger.entries.send(7)
    });
    app.shutdown().await.unwrap();
    assert_eq!(script.lines(), ["sum 7"]);
}

under_every_schedule!(on threads: values_are_dropped_in_reverse_each_in_its_turn);

async fn values_are_dropped_in_reverse_each_in_its_turn(schedule: Schedule) {
    let script = Script::new();
    let kernel = script.kernel(schedule, &["Lookup", "Base"]);
    kernel.run(async { Table::with(|_| Ok(())) }).await.unwrap();
    script.assert_order(&["stop Lookup", "drop Lookup", "stop Table", "drop Table", "stop Base"]);
}

#[tokio::test(start_paused = true)]
async fn a_leaked_clone_is_named_and_is_no_failure() {
    let script = Script::new();
    let app = script.kernel(Schedule::Rounds, &["Lookup"]).boot().await.unwrap();
    let leaked = app.enter(async { [Lookup::current(), Lookup::current()] }).await;
    app.shutdown().await.unwrap();
    assert_eq!(leaks(&app.handle()), [("Lookup", 2), ("Table", 1)]);
    assert!(!script.has("drop Lookup"));
    drop(leaked);
    script.assert_order(&["stop Table", "drop Lookup", "drop Table"]);
}

#[tokio::test(start_paused = true)]
async fn a_context_that_was_read_does_not_keep_what_it_holds() {
    let script = Script::new();
    let app = script.kernel(Schedule::Rounds, &["Clerk"]).boot().await.unwrap();
    let stopped = app.enter(async {
        ClerkContext::with(|clerk| clerk.ledger.entries.send(1)).unwrap();
        app.shutdown().await
    });
    stopped.await.unwrap();
    assert_eq!(script.lines(), ["sum 1"]);
}

#[test]
fn values_are_dropped_in_their_turn_while_the_blocking_pool_is_full() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().max_blocking_threads(1).build().unwrap();
    let (_key, turnstile) = Turnstile::locked();
    runtime.spawn_blocking(move || turnstile.pass());
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["Lookup"]).stop_timeout(secs(2));
    runtime.block_on(kernel.run(async { Ok(()) })).unwrap();
    script.assert_order(&["drop Lookup", "stop Table", "drop Table"]);
}
