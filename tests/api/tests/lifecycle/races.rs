//! Failures, requests and shutdowns that meet each other at an awkward moment.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kernel::Stage::{Start, Stop};
use kernel::event::EventKind;
use kernel::health::SubsystemState::Running;
use kernel::prelude::*;
use kernel::{FailurePolicy, Handle, Restart, Stopping, Wanted};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::built::{Lone, Pool, state};
use crate::script::{Break, Script, secs};

/// A task of `name` fails after this many seconds, in its first generation only.
fn failing_once(script: Script, name: &'static str, after: u64) -> Script {
    script.on(name, Start, move |hook| async move {
        if hook.script.count(&format!("start {name}")) == 1 {
            hook.spawner().spawn("work", Break::Error.after(after));
        }
        Ok(())
    })
}

#[subsystem(on_demand, phase = Runtime)]
fn open_doors(script: &Script) -> OpenDoors {
    script.note("doors open");
    OpenDoors
}

struct OpenDoors;

#[tokio::test(start_paused = true)]
async fn a_phase_waits_for_a_mandatory_subsystem_whose_first_start_was_put_off() {
    let script = failing_once(Script::new(), "Pool", 1).takes("Repo", Start, 5);
    let _app = script.kernel(Schedule::Rounds, &["Repo", "open_doors"]).boot().await.unwrap();
    script.assert_order(&["start Repo ok", "doors open"]);
}

#[tokio::test(start_paused = true)]
async fn an_optional_contributor_that_keeps_failing_does_not_keep_its_collector_from_starting() {
    let script = Script::new().spawns("Feed", |_| Break::Error.after(1)).takes("Menu", Start, 11);
    let boot = timeout(secs(3600), script.kernel(Schedule::Rounds, &["Menu"]).boot()).await;
    assert!(boot.is_ok(), "still booting after {} calls", script.count("start Menu"));
}

struct Extra;

#[subsystem(optional, retry, restart, on_demand)]
impl Extra {
    fn new(script: &Script, _: &Pool) -> kernel::Result<Self> {
        if script.count("start Pool") > 1 { Err(kernel::Error::msg("away")) } else { Ok(Self) }
    }
}

struct Shop;

#[subsystem(restart, on_demand)]
impl Shop {
    fn new(script: &Script, _: &Pool, _: Wanted<Extra>) -> Self {
        script.note(format!("shop {}", script.count("start Pool")));
        Self
    }
}

#[tokio::test(start_paused = true)]
async fn a_mandatory_subsystem_is_rebuilt_without_an_optional_one_that_it_only_wants() {
    let script = failing_once(Script::new(), "Pool", 1);
    let _app = script.kernel(Schedule::Rounds, &["Shop"]).boot().await.unwrap();
    sleep(secs(200)).await;
    assert!(script.time_of("shop 2") < secs(3), "back at {:?}", script.time_of("shop 2"));
}

struct LastLease;

#[subsystem(optional, restart = Restart::new().limit(0, secs(60)), cancel_dependents, on_demand)]
impl LastLease {
    fn new() -> Self {
        Self
    }

    #[task]
    async fn renew(&self) -> kernel::Result<()> {
        Break::Error.after(5).await
    }
}

struct Leader(Arc<Script>);

#[subsystem(optional, restart, on_demand)]
impl Leader {
    fn new(script: Arc<Script>, _: &LastLease) -> Self {
        Self(script)
    }

    #[every("1s")]
    async fn lead(&self) {
        self.0.note("lead");
    }
}

#[subsystem(on_demand)]
struct Voter(#[inject] Wanted<Leader>);

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_lost_past_its_limit_still_ends_the_work_of_its_dependents() {
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["Voter"]).policy(FailurePolicy::Degrade);
    let app = kernel.boot().await.unwrap();
    sleep(secs(100)).await;
    let offered = app.get::<Voter>().0.get().is_some();
    assert!(script.count("lead") <= 6 && !offered, "it led {} times", script.count("lead"));
}

struct PooledLease(Arc<Script>);

#[subsystem(restart, cancel_dependents, on_demand)]
impl PooledLease {
    fn new(script: Arc<Script>, _: &Pool) -> Self {
        Self(script)
    }

    #[task]
    async fn renew(&self, stopping: Stopping) {
        stopping.requested().await;
        self.0.note("lease released");
    }
}

#[kernel::every("1h", on_demand)]
async fn long_run(_: &PooledLease, script: &Script) {
    let _leading = script.note_on_drop("run ended");
    sleep(secs(7)).await;
}

#[tokio::test(start_paused = true)]
async fn no_work_outlasts_a_lease_that_goes_down_with_its_own_dependency() {
    let script = failing_once(Script::new(), "Pool", 1);
    let _app = script.kernel(Schedule::Rounds, &["long_run"]).boot().await.unwrap();
    sleep(secs(5)).await;
    script.assert_order(&["run ended", "lease released"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_is_stopped_for_another_reason_is_not_told_that_its_request_is_done() {
    let script = Script::new().takes("Portal", Stop, 8).on("Lone", Start, |hook| async move {
        if hook.script.count("start Lone") == 1 {
            hook.spawner().spawn("work", Break::Error.after(2));
            let (handle, script) = (hook.handle.clone(), hook.script.clone());
            hook.spawner().spawn_graceful("asks", |_| async move {
                sleep(secs(1)).await;
                let is_ok = handle.stop::<Pool>().await.is_ok();
                script.note(format!("ok {is_ok}, stopped {}", script.has("stop Pool")));
                Ok(())
            });
        }
        Ok(())
    });
    let _app = script.kernel(Schedule::Rounds, &["Lone", "Portal"]).boot().await.unwrap();
    sleep(secs(20)).await;
    assert!(!script.has("ok true, stopped false"), "{:?}", script.lines());
}

#[subsystem(on_demand)]
struct Passerby(#[inject] Wanted<Lone>);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_health_shows_as_running_is_there_for_those_that_want_it() {
    let known = Arc::new(OnceLock::<(Handle, Wanted<Lone>)>::new());
    let (heard, disagreed) = (known.clone(), Arc::new(AtomicBool::new(false)));
    let flag = disagreed.clone();
    let kernel = Script::new().kernel(Schedule::Rounds, &["Passerby"]).on_event(move |event| {
        if let (EventKind::HookEnded { stage: Start, .. }, Some((handle, lone))) =
            (event.kind(), heard.get())
        {
            flag.store(state(handle, "Lone") == Running && lone.get().is_none(), Ordering::SeqCst);
        }
    });
    let app = kernel.boot().await.unwrap();
    let _ = known.set((app.handle(), app.get::<Passerby>().0.clone()));
    app.handle().restart::<Lone>().await.unwrap();
    assert!(!disagreed.load(Ordering::SeqCst));
}

#[tokio::test(start_paused = true)]
async fn a_recoverable_failure_just_before_a_shutdown_request_is_not_fatal() {
    let script = Script::new().on("Lone", Start, |hook| async move {
        let ((alive, ended), handle) = (oneshot::channel::<()>(), hook.handle.clone());
        hook.spawner().spawn("work", async move {
            let _alive = alive;
            Break::Error.after(1).await
        });
        tokio::spawn(async move {
            let _ = ended.await;
            handle.request_shutdown();
        });
        Ok(())
    });
    let app = script.kernel(Schedule::Rounds, &["Lone"]).boot().await.unwrap();
    app.wait().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_just_before_its_constructor_returns_fails_the_attempt() {
    let script = Script::new().on("Patient", Start, |hook| async move {
        if hook.script.count("start Patient") == 1 {
            let (alive, ended) = oneshot::channel::<()>();
            hook.spawner().spawn("work", async move {
                let _alive = alive;
                Break::Error.after(1).await
            });
            let _ = ended.await;
        }
        Ok(())
    });
    let _app = script.kernel(Schedule::Rounds, &["Patient"]).boot().await.unwrap();
    assert_eq!(script.count("start Patient"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_plain_task_does_not_run_on_a_dead_value_while_a_dependent_is_slow_to_stop() {
    let script = failing_once(Script::new(), "Pool", 1).takes("Portal", Stop, 8);
    let script = script.spawns("Repo", |script| async move {
        loop {
            script.note("query");
            sleep(Duration::from_millis(300)).await;
        }
    });
    let _app = script.kernel(Schedule::Rounds, &["Portal"]).boot().await.unwrap();
    sleep(secs(8)).await;
    assert_eq!(script.count("query"), 4);
}
