//! The shutdown of a kernel that was ready.

use std::sync::Arc;
use std::time::Duration;

use kernel::Schedule;
use kernel::Stage::{Start, Stop};
use tokio::sync::{Barrier, oneshot};
use tokio::time::sleep;

use crate::script::{Break, Script, failures, secs};

under_every_schedule!(
    a_panic_an_error_and_a_hang_are_told_apart_and_the_rest_still_stops,
    a_request_from_inside_a_stop_changes_nothing,
    a_subsystem_can_ask_for_an_exit_code,
    the_drain_delay_keeps_serving_while_not_ready,
    the_drain_delay_counts_against_the_whole_shutdown,
    dropping_the_wait_does_not_interrupt_the_shutdown,
);
under_every_schedule!(
    on threads:
    racing_callers_get_one_stop_each_and_all_see_the_end,
    what_a_stop_forked_has_ended_before_its_dependency_stops,
);

async fn a_panic_an_error_and_a_hang_are_told_apart_and_the_rest_still_stops(schedule: Schedule) {
    let expected = [
        ("Third", Stop, Break::Panic),
        ("Second", Stop, Break::Error),
        ("First", Stop, Break::Hang),
    ];
    let breaks = |script: Script, (name, stage, how)| script.breaks(name, stage, how);
    let script = expected.into_iter().fold(Script::new(), breaks).takes("Base", Stop, 9);
    let app = script.kernel(schedule, &["Base", "Third"]).boot().await.unwrap();
    assert_eq!(failures(&app.shutdown().await.unwrap_err()), expected);
    assert_eq!(script.time_of("stop Base ok"), secs(19));
    assert_eq!(failures(&app.shutdown().await.unwrap_err()), expected);
}

async fn a_request_from_inside_a_stop_changes_nothing(schedule: Schedule) {
    let script = Script::new().on("Second", Stop, |hook| async move {
        hook.handle.request_shutdown();
        sleep(secs(1)).await;
        Ok(())
    });
    script.kernel(schedule, &["Third"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["stop Third", "stop Second ok", "stop First"]);
}

async fn a_subsystem_can_ask_for_an_exit_code(schedule: Schedule) {
    let script = Script::new().on("Second", Start, |hook| async move {
        hook.spawner().spawn("work", async move {
            sleep(secs(1)).await;
            hook.handle.request_exit(7);
            hook.handle.request_exit(8);
            Ok(())
        });
        Ok(())
    });
    let app = script.kernel(schedule, &["Third"]).boot().await.unwrap();
    assert_eq!(app.handle().exit_code(), None);
    app.wait().await.unwrap();
    assert_eq!(app.handle().exit_code(), Some(7));
    assert_eq!(script.teardown(), ["stop Third", "stop Second", "stop First"]);
}

async fn the_drain_delay_keeps_serving_while_not_ready(schedule: Schedule) {
    let script = Script::new().spawns("First", |script| async move {
        sleep(secs(4)).await;
        script.note("served");
        Ok(())
    });
    let app = script.kernel(schedule, &["Second"]).drain_delay(secs(5)).boot().await.unwrap();
    assert!(app.handle().health().is_ready() && !app.handle().is_shutting_down());
    app.handle().request_shutdown();
    assert!(app.handle().is_shutting_down());
    sleep(secs(1)).await;
    let health = app.handle().health();
    assert_eq!((health.is_ready(), health.is_live()), (false, true));
    app.wait().await.unwrap();
    assert_eq!([script.time_of("served"), script.time_of("stop Second")], [secs(4), secs(5)]);
}

async fn the_drain_delay_counts_against_the_whole_shutdown(schedule: Schedule) {
    let script = Script::new().breaks("First", Stop, Break::Hang);
    let kernel = script.kernel(schedule, &["First"]).drain_delay(secs(5)).shutdown_timeout(secs(7));
    let error = kernel.run(async { Ok(()) }).await.unwrap_err();
    assert_eq!(failures(&error), [("First", Stop, Break::Hang)]);
    assert_eq!(script.elapsed(), secs(7));
}

async fn dropping_the_wait_does_not_interrupt_the_shutdown(schedule: Schedule) {
    let script = Script::new().takes("Second", Stop, 5);
    let app = script.kernel(schedule, &["Second"]).boot().await.unwrap();
    tokio::time::timeout(secs(1), app.shutdown()).await.unwrap_err();
    sleep(secs(5)).await;
    script.assert_order(&["stop Second ok", "stop First ok"]);
}

async fn racing_callers_get_one_stop_each_and_all_see_the_end(schedule: Schedule) {
    for _ in 0..1000 {
        let script = Script::new();
        let app = Arc::new(script.kernel(schedule, &["Second"]).boot().await.unwrap());
        let line = Arc::new(Barrier::new(4));
        let callers = [(); 4].map(|()| {
            let (app, line, script) = (app.clone(), line.clone(), script.clone());
            tokio::spawn(async move {
                line.wait().await;
                app.shutdown().await.unwrap();
                script.has("stop First ok")
            })
        });
        for caller in callers {
            assert!(caller.await.unwrap(), "a caller returned before the end");
        }
        assert_eq!(script.teardown(), ["stop Second", "stop First"]);
    }
}

async fn what_a_stop_forked_has_ended_before_its_dependency_stops(schedule: Schedule) {
    let script = Script::new().on("Second", Stop, |hook| async move {
        let (began, has_begun) = oneshot::channel();
        let flush = kernel::scope(async move |scope| {
            scope.fork_blocking(move |_| {
                let _ = began.send(());
                std::thread::sleep(Duration::from_millis(100));
                hook.script.note("straggler ended");
                Ok(())
            });
            Ok(())
        });
        // Gives up on the scope, as a timeout around it would.
        tokio::select! {
            flushed = flush => flushed,
            _ = has_begun => Ok(()),
        }
    });
    script.kernel(schedule, &["Second"]).run(async { Ok(()) }).await.unwrap();
    script.assert_order(&["straggler ended", "stop First"]);
}
