//! Tasks that a subsystem spawns.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kernel::Context;
use kernel::Stage::{Drain, Start, Stop, Task};
use kernel::health::SubsystemState;
use kernel::{FailurePolicy, NoProviders, Schedule};
use tokio::time::sleep;

use crate::script::{Break, Index, Script, failures, secs};

/// `Second` has a plain task that never ends, and a graceful one that needs `seconds` to.
fn lingering(seconds: u64) -> Script {
    Script::new().on("Second", Start, move |hook| async move {
        let (spawner, note) = (hook.spawner(), hook.script.note_on_drop("plain dropped"));
        spawner.spawn("plain", async move {
            let _note = note;
            Break::Hang.now().await
        });
        spawner.spawn_graceful("outbox", move |stopping| async move {
            stopping.requested().await;
            hook.script.note("signalled");
            sleep(secs(seconds)).await;
            hook.script.note("flushed");
            Ok(())
        });
        Ok(())
    })
}

under_every_schedule!(
    graceful_tasks_end_then_the_others_then_stop_runs,
    a_graceful_task_that_overruns_is_named_and_stop_gets_a_fresh_deadline,
    a_task_spawned_during_the_shutdown_sees_the_request_and_is_awaited,
    a_task_spawned_after_the_drain_never_runs,
    a_task_may_simply_finish,
    a_failed_task_shuts_the_kernel_down,
    a_task_that_fails_during_the_boot_rolls_it_back,
    a_failed_task_only_degrades_a_started_optional_subsystem,
    a_task_that_fails_while_its_optional_subsystem_starts_removes_it,
    a_task_that_fails_while_draining_is_reported,
    degrade_does_not_excuse_a_task_that_fails_in_the_shutdown,
);
under_every_schedule!(on threads: blocking_work_is_signalled_and_awaited);

async fn graceful_tasks_end_then_the_others_then_stop_runs(schedule: Schedule) {
    let script = lingering(3).takes("Third", Stop, 1);
    script.kernel(schedule, &["Third"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["stop Third ok", "signalled", "flushed", "plain dropped", "stop Second"]);
    assert_eq!(script.elapsed(), secs(4));
}

async fn a_graceful_task_that_overruns_is_named_and_stop_gets_a_fresh_deadline(schedule: Schedule) {
    let script = lingering(60).takes("Second", Stop, 9);
    let error = script.kernel(schedule, &["Second"]).run(async { Ok(()) }).await.unwrap_err();
    assert_eq!(failures(&error), [("Second", Drain, Break::Hang)]);
    assert!(error.to_string().contains("outbox") && error.to_string().contains(file!()), "{error}");
    assert_eq!(script.time_of("stop Second ok"), secs(19));
    assert!(!script.has("flushed"));
}

async fn a_task_spawned_during_the_shutdown_sees_the_request_and_is_awaited(schedule: Schedule) {
    let script = Script::new().on("First", Start, |hook| async move {
        hook.spawner().spawn_graceful("early", |stopping| async move {
            stopping.requested().await;
            hook.spawner().spawn_graceful("late", |stopping| async move {
                hook.script.note(format!("requested: {}", stopping.is_requested()));
                sleep(secs(2)).await;
                hook.script.note("late ended");
                Ok(())
            });
            Ok(())
        });
        Ok(())
    });
    script.kernel(schedule, &["First"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["requested: true", "late ended", "stop First"]);
}

async fn a_task_spawned_after_the_drain_never_runs(schedule: Schedule) {
    let kept = Arc::new(OnceLock::new());
    let slot = kept.clone();
    let script = Script::new().on("First", Start, move |hook| {
        slot.set(hook.spawner()).unwrap();
        async { Ok(()) }
    });
    let script = script.on("First", Stop, move |hook| {
        let note = hook.script.note_on_drop("dropped");
        kept.get().unwrap().spawn("late", async move {
            let _note = note;
            hook.script.note("ran");
            Ok(())
        });
        async {
            sleep(secs(1)).await;
            Ok(())
        }
    });
    script.kernel(schedule, &["First"]).run(async { Ok(()) }).await.unwrap();
    assert_eq!((script.has("ran"), script.has("dropped")), (false, true));
}

async fn a_task_may_simply_finish(schedule: Schedule) {
    let script = Script::new().spawns("First", |script| async move {
        script.note("finished");
        Ok(())
    });
    let app = script.kernel(schedule, &["First"]).boot().await.unwrap();
    sleep(secs(60)).await;
    assert!(script.has("finished") && app.handle().health().is_ready());
    app.shutdown().await.unwrap();
}

async fn a_failed_task_shuts_the_kernel_down(schedule: Schedule) {
    let cases = [
        ("First", FailurePolicy::FailFast),
        ("First", FailurePolicy::Degrade),
        ("Index", FailurePolicy::FailFast),
    ];
    for (name, policy) in cases {
        let erring = Script::new().spawns(name, |_| Break::Error.after(1));
        let panicking = Script::new().spawns(name, |_| Break::Panic.after(1));
        for (script, how) in [(erring, Break::Error), (panicking, Break::Panic)] {
            let kernel = script.kernel(schedule, &["Base", name]).policy(policy);
            let error = kernel.boot().await.unwrap().wait().await.unwrap_err();
            assert_eq!(failures(&error), [(name, Task, how)]);
            assert_eq!(error.failures()[0].task(), Some("work"));
            assert_eq!(script.ran(Stop), [name, "Base"]);
        }
    }
}

async fn a_task_that_fails_during_the_boot_rolls_it_back(schedule: Schedule) {
    let script = Script::new().spawns("First", |_| Break::Error.after(1)).takes("Second", Start, 5);
    let error = script.kernel(schedule, &["Second"]).boot().await.unwrap_err();
    assert_eq!(failures(&error), [("First", Task, Break::Error)]);
    assert_eq!(script.teardown(), ["discard Second", "stop First"]);
    assert_eq!(script.elapsed(), secs(1));
}

async fn a_failed_task_only_degrades_a_started_optional_subsystem(schedule: Schedule) {
    let script = Script::new().spawns("Index", |_| Break::Panic.after(1));
    let kernel = script.kernel(schedule, &["Warmer"]).policy(FailurePolicy::Degrade);
    let app = kernel.boot().await.unwrap();
    sleep(secs(2)).await;
    let health = app.handle().health();
    assert!(health.is_ready());
    assert_eq!(health.subsystem("Index").unwrap().state(), SubsystemState::Degraded);
    assert!(app.enter(async { NoProviders::<Index>::try_current().is_ok() }).await);
    assert!(script.teardown().is_empty());

    app.shutdown().await.unwrap();
    assert_eq!(script.teardown(), ["stop Warmer", "stop Index"]);
}

async fn a_task_that_fails_while_its_optional_subsystem_starts_removes_it(schedule: Schedule) {
    let script = Script::new().on("Index", Start, |hook| async move {
        hook.spawner().spawn("load", Break::Error.after(1));
        Break::Hang.now().await
    });
    let kernel = script.kernel(schedule, &["Warmer", "Api"]).policy(FailurePolicy::Degrade);
    kernel.run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.teardown(), ["discard Warmer", "discard Index", "stop Api"]);
    assert_eq!(script.elapsed(), secs(1));
}

async fn a_task_that_fails_while_draining_is_reported(schedule: Schedule) {
    let script = Script::new().on("Second", Start, |hook| async move {
        hook.spawner().spawn_graceful("outbox", |stopping| async move {
            stopping.requested().await;
            Break::Error.now().await
        });
        Ok(())
    });
    let error = script.kernel(schedule, &["Second"]).run(async { Ok(()) }).await.unwrap_err();
    assert_eq!(error.to_string(), "`Second` failed in task `outbox`: broken");
    assert_eq!(script.teardown(), ["stop Second", "stop First"]);
}

async fn degrade_does_not_excuse_a_task_that_fails_in_the_shutdown(schedule: Schedule) {
    let script = Script::new().spawns("Index", |_| Break::Error.after(1)).takes("Api", Stop, 2);
    let kernel = script.kernel(schedule, &["Api"]).policy(FailurePolicy::Degrade);
    let error = kernel.run(async { Ok(()) }).await.unwrap_err();
    assert_eq!(failures(&error), [("Index", Task, Break::Error)]);
}

async fn blocking_work_is_signalled_and_awaited(schedule: Schedule) {
    let script = Script::new().on("First", Start, |hook| async move {
        let (began, has_begun) = tokio::sync::oneshot::channel();
        hook.spawner().spawn_blocking("crunch", move |stopping| {
            began.send(()).unwrap();
            while !stopping.is_requested() {
                std::thread::sleep(Duration::from_millis(5));
            }
            hook.script.note("crunched");
            Ok(())
        });
        Ok(has_begun.await?)
    });
    script.kernel(schedule, &["First"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["crunched", "stop First"]);
}
