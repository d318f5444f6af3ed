//! When a constructor runs, and every way in which it can fail.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernel::Stage::{self, Start as Starting, Task};
use kernel::prelude::*;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::built::Table;
use crate::script::{Break, Script, failures, scripted, secs};

under_every_schedule!(
    a_value_is_built_from_dependencies_that_run,
    a_failed_constructor_leaves_nothing_running_and_is_not_stopped,
    a_constructor_can_be_cancelled_at_each_of_its_awaits,
    a_task_that_fails_interrupts_its_constructor,
    a_long_form_dependent_is_initialized_in_its_turn_to_start,
);

struct Schema {
    rows: Mutex<Vec<&'static str>>,
}

#[subsystem]
impl Schema {
    async fn new() -> Self {
        sleep(secs(1)).await;
        Self { rows: Mutex::new(vec!["migrated"]) }
    }
}

struct Oracle(mpsc::Sender<oneshot::Sender<u16>>);

#[subsystem]
impl Oracle {
    fn new(cx: &Start<Self>) -> Self {
        let (sender, mut questions) = mpsc::channel::<oneshot::Sender<u16>>(1);
        cx.spawn("actor", async move {
            while let Some(answer) = questions.recv().await {
                let _ = answer.send(4242);
            }
            Ok(())
        });
        Self(sender)
    }
}

struct Warmed(Vec<&'static str>, u16);

#[subsystem]
impl Warmed {
    async fn new(schema: &Schema, oracle: &Oracle) -> kernel::Result<Self> {
        let (question, answer) = oneshot::channel();
        oracle.0.send(question).await?;
        let port = answer.await?;
        Ok(Self(schema.rows.lock().unwrap().clone(), port))
    }
}

async fn a_value_is_built_from_dependencies_that_run(schedule: Schedule) {
    let kernel = Kernel::builder().schedule(schedule).select::<Warmed>();
    let seen = kernel.run(async { Ok(Warmed::with(|it| (it.0.clone(), it.1))) }).await;
    assert_eq!(seen.unwrap(), (vec!["migrated"], 4242));
}

#[tokio::test(start_paused = true)]
async fn two_slow_constructors_overlap() {
    for (schedule, expected) in
        [(Schedule::Rounds, 2), (Schedule::Eager, 2), (Schedule::Sequential, 4)]
    {
        let script = Script::new().takes("Table", Starting, 2).takes("Lone", Starting, 2);
        let _app = script.kernel(schedule, &["Table", "Lone"]).boot().await.unwrap();
        assert_eq!(script.elapsed(), secs(expected), "{schedule:?}");
    }
}

/// `Lookup` spawns a task of each kind, none of which ends by itself, and then goes on to `rest`.
fn spawning<F>(rest: impl Fn() -> F + Send + Sync + 'static) -> Script
where
    F: Future<Output = kernel::Result<()>> + Send + 'static,
{
    Script::new().on("Lookup", Starting, move |hook| {
        let endless = |line| {
            let held = hook.script.note_on_drop(line);
            async move {
                let _held = held;
                Break::Hang.now().await
            }
        };
        let (spawner, graceful) = (hook.spawner(), endless("graceful gone"));
        spawner.spawn("plain", endless("plain gone"));
        spawner.spawn_graceful("graceful", |_| graceful);
        spawner.task("lasting").outlives_stop().spawn(endless("lasting gone"));
        rest()
    })
}

#[track_caller]
fn assert_only_the_table_was_stopped(script: &Script, handle: &kernel::Handle) {
    assert_eq!(script.teardown(), ["stop Table"]);
    for gone in ["plain gone", "graceful gone", "lasting gone"] {
        script.assert_order(&[gone, "stop Table", "drop Table"]);
    }
    assert!(!script.has("drop Lookup") && handle.tasks().is_empty());
}

async fn a_failed_constructor_leaves_nothing_running_and_is_not_stopped(schedule: Schedule) {
    for how in Break::ALL {
        let script = spawning(move || how.after(1));
        let kernel = script.kernel(schedule, &["Lookup"]).start_timeout(secs(3));
        let handle = kernel.handle();
        assert_eq!(failures(&kernel.boot().await.unwrap_err()), [("Lookup", Starting, how)]);
        assert_only_the_table_was_stopped(&script, &handle);
        // Its graceful task was not waited for.
        assert_eq!(script.elapsed(), secs(if how == Break::Hang { 3 } else { 1 }));
    }
}

async fn a_constructor_can_be_cancelled_at_each_of_its_awaits(schedule: Schedule) {
    for awaits_passed in 0..3 {
        let script = spawning(|| async {
            for _ in 0..3 {
                sleep(secs(1)).await;
            }
            Ok(())
        });
        let kernel = script.kernel(schedule, &["Lookup"]);
        let (handle, moment) = (kernel.handle(), secs(awaits_passed) + Duration::from_millis(500));
        let request = async {
            sleep(moment).await;
            handle.request_shutdown();
        };
        assert!(tokio::join!(kernel.boot(), request).0.unwrap_err().is_interrupted());
        assert_only_the_table_was_stopped(&script, &handle);
        assert_eq!(script.elapsed(), moment);
    }
}

async fn a_task_that_fails_interrupts_its_constructor(schedule: Schedule) {
    let script = Script::new().on("Lookup", Starting, |hook| {
        hook.spawner().spawn("work", Break::Error.after(1));
        Break::Hang.now()
    });
    let error = script.kernel(schedule, &["Lookup"]).boot().await.unwrap_err();
    assert_eq!(failures(&error), [("Lookup", Task, Break::Error)]);
    assert_eq!((script.teardown(), script.elapsed()), (vec!["stop Table".to_owned()], secs(1)));
}

scripted! {
    #[subsystem(phase = Services, depends_on = [Script, Table])] Late;
    #[subsystem(phase = Runtime, depends_on = [Script, Late])] Later;
}

async fn a_long_form_dependent_is_initialized_in_its_turn_to_start(schedule: Schedule) {
    let script = Script::new().takes("Table", Starting, 1);
    script.kernel(schedule, &["Api", "Later"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["initialize Api", "start Table", "start Table ok", "initialize Late"]);
    script.assert_order(&["initialize Late", "start Late ok", "initialize Later", "start Later"]);
    script.assert_order(&["stop Later", "stop Late", "stop Table", "drop Table"]);
}

#[tokio::test(start_paused = true)]
async fn a_value_whose_contribution_fails_is_still_stopped() {
    struct Offer;
    struct Unlucky(Arc<Script>);

    #[subsystem]
    impl Unlucky {
        fn new(script: Arc<Script>) -> Self {
            Self(script)
        }

        #[contribute]
        fn offer(&self) -> kernel::Result<Offer> {
            anyhow::bail!("nothing to offer")
        }

        #[stop]
        fn close(&self) {
            self.0.note("closed");
        }
    }

    let script = Script::new();
    let error = script.kernel(Schedule::Rounds, &["Unlucky"]).boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`Unlucky` failed to start: nothing to offer");
    assert_eq!(script.lines(), ["closed"]);
}
