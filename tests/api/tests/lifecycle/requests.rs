//! Restarts, stops and starts through the handle.

use std::sync::mpsc;

use kernel::Stage::{Start, Stop};
use kernel::health::KernelState;
use kernel::health::SubsystemState::{Down, Running};
use kernel::{RecoveryError, Schedule};
use tokio::time::sleep;

use crate::built::{Lone, Pool, Repo, Table, generation, state};
use crate::recovery::menu;
use crate::script::{Break, Script, secs};

under_every_schedule!(
    a_held_subsystem_stays_down_with_its_dependents_until_it_is_started,
    only_requests_about_one_subsystem_wait_for_each_other,
    a_failed_rebuild_is_the_answer_and_is_tried_again,
    a_task_that_its_own_request_stops_is_answered_at_once,
    the_request_of_a_task_that_is_cancelled_first_is_withdrawn,
    a_shutdown_beats_every_request,
    a_collector_goes_on_without_a_contributor_that_is_held,
);

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_served_says_why() {
    let script = Script::new().on("Lone", Start, |hook| async move {
        hook.script.note(hook.handle.restart::<Lone>().await.unwrap_err().to_string());
        Ok(())
    });
    let kernel = script.kernel(Schedule::Rounds, &["Lone", "Table"]);
    let handle = kernel.handle();
    assert!(matches!(handle.restart::<Lone>().await, Err(RecoveryError::NotBooted)));
    let app = kernel.boot().await.unwrap();
    assert!(script.has("a hook or a constructor cannot wait for a restart; ask from a task"));
    let text = |result: Result<(), RecoveryError>| result.unwrap_err().to_string();
    assert_eq!(text(handle.stop::<Pool>().await), "this kernel has no subsystem `Pool`");
    assert_eq!(text(handle.start_named("a\nb").await), "this kernel has no subsystem `a\\nb`");
    assert!(text(handle.restart::<Table>().await).starts_with("`Table` cannot be rebuilt"));
    app.shutdown().await.unwrap();
    assert!(matches!(handle.restart::<Lone>().await, Err(RecoveryError::ShuttingDown)));
}

async fn a_held_subsystem_stays_down_with_its_dependents_until_it_is_started(schedule: Schedule) {
    let script = Script::new();
    let app = script.kernel(schedule, &["Portal"]).boot().await.unwrap();
    let handle = app.handle();
    handle.start::<Pool>().await.unwrap();
    handle.stop::<Repo>().await.unwrap();
    handle.stop_named("pool").await.unwrap();
    handle.stop::<Pool>().await.unwrap();
    sleep(secs(3600)).await;
    assert_eq!(script.teardown(), ["stop Portal", "stop Repo", "stop Pool"]);
    assert!(handle.health().is_live() && !handle.health().is_ready());
    assert!(matches!(handle.restart::<Pool>().await, Err(RecoveryError::Held { .. })));

    // Each hold is its own.
    handle.start::<Pool>().await.unwrap();
    assert_eq!(["Pool", "Repo", "Portal"].map(|name| state(&handle, name)), [Running, Down, Down]);
    handle.stop::<Pool>().await.unwrap();
    let error = handle.start::<Repo>().await.unwrap_err();
    assert_eq!(error.to_string(), "`Repo` waits for `Pool`, which is down");
    handle.start::<Pool>().await.unwrap();
    assert_eq!(["Pool", "Repo", "Portal"].map(|name| generation(&handle, name)), [3, 2, 2]);
    assert!(handle.health().is_ready());
    app.shutdown().await.unwrap();
}

async fn only_requests_about_one_subsystem_wait_for_each_other(schedule: Schedule) {
    let script = Script::new().takes("Pool", Stop, 1).takes("Lone", Stop, 1);
    let app = script.kernel(schedule, &["Pool", "Lone"]).boot().await.unwrap();
    let (handle, booted) = (app.handle(), script.lines().len());
    let (restart, hold) = (handle.restart::<Pool>(), handle.stop::<Pool>());
    let answers = tokio::join!(biased; restart, hold, handle.stop::<Lone>());
    assert!(matches!(answers, (Ok(()), Ok(()), Ok(()))));
    let mut of_pool = script.since(booted);
    of_pool.retain(|line| line.ends_with("Pool"));
    assert_eq!(of_pool, ["stop Pool", "drop Pool", "start Pool", "stop Pool", "drop Pool"]);
    assert_eq!([script.time_of("drop Lone"), script.elapsed()], [secs(1), secs(2)]);
}

async fn a_failed_rebuild_is_the_answer_and_is_tried_again(schedule: Schedule) {
    let script = Script::new().fails_on("Repo", |call| call == 2);
    let app = script.kernel(schedule, &["Portal"]).boot().await.unwrap();
    let error = app.handle().restart::<Pool>().await.unwrap_err();
    assert_eq!(error.to_string(), "`Repo` failed to start: refused call 2");
    sleep(secs(1)).await;
    assert!(app.handle().health().is_ready());
    app.shutdown().await.unwrap();
}

async fn a_task_that_its_own_request_stops_is_answered_at_once(schedule: Schedule) {
    let script = Script::new().on("Repo", Start, |hook| async move {
        if hook.script.count("start Repo") == 1 {
            hook.spawner().spawn_graceful("rotate", move |_| async move {
                let (first, second) =
                    tokio::join!(biased; hook.handle.restart::<Pool>(), hook.handle.stop::<Pool>());
                hook.script.note(format!("{first:?} {second:?}"));
                Ok(())
            });
        }
        Ok(())
    });
    let app = script.kernel(schedule, &["Repo"]).boot().await.unwrap();
    sleep(secs(1)).await;
    assert!(script.has("Ok(()) Err(CallerStopping)"), "{:?}", script.lines());
    assert_eq!((state(&app.handle(), "Pool"), generation(&app.handle(), "Repo")), (Running, 2));
    app.shutdown().await.unwrap();
}

async fn the_request_of_a_task_that_is_cancelled_first_is_withdrawn(schedule: Schedule) {
    let script = Script::new().takes("Portal", Stop, 1).on("Repo", Start, |hook| async move {
        if hook.script.count("start Repo") == 1 {
            for handle in vec![hook.handle.clone(); 5] {
                let task = async move { Ok(handle.restart::<Pool>().await?) };
                hook.spawner().spawn("reconnect", task);
            }
        }
        Ok(())
    });
    let app = script.kernel(schedule, &["Portal"]).boot().await.unwrap();
    sleep(secs(60)).await;
    assert_eq!(generation(&app.handle(), "Pool"), 2);
}

async fn a_shutdown_beats_every_request(schedule: Schedule) {
    let script = Script::new().takes("Repo", Stop, 4);
    let app = script.kernel(schedule, &["Repo", "Lone"]).boot().await.unwrap();
    let handle = app.handle();
    let shutdown = async {
        sleep(secs(1)).await;
        handle.request_shutdown();
        sleep(secs(1)).await;
        assert_eq!(handle.health().state(), KernelState::Draining);
    };
    let (first, second, ()) =
        tokio::join!(biased; handle.restart::<Pool>(), handle.stop::<Pool>(), shutdown);
    assert!(matches!(
        (first, second),
        (Err(RecoveryError::ShuttingDown), Err(RecoveryError::ShuttingDown))
    ));
    app.wait().await.unwrap();
    assert_eq!(script.ran_in_any_order(Start), ["Lone", "Pool", "Repo"]);
    script.assert_order(&["stop Repo ok", "stop Pool"]);
}

async fn a_collector_goes_on_without_a_contributor_that_is_held(schedule: Schedule) {
    let app = Script::new().kernel(schedule, &["Menu"]).boot().await.unwrap();
    app.handle().stop::<Pool>().await.unwrap();
    assert_eq!(menu(&app).await.unwrap(), ["Feed"]);
    app.handle().start::<Pool>().await.unwrap();
    assert_eq!(menu(&app).await.unwrap(), ["Feed", "Repo"]);
    app.handle().restart_named("Menu").await.unwrap();
    assert_eq!(menu(&app).await.unwrap(), ["Feed", "Repo"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_generation_begins_while_the_last_one_is_stuck() {
    let (key, lock) = mpsc::channel::<()>();
    let lock = std::sync::Mutex::new(Some(lock));
    let script = Script::new().on("Lone", Start, move |hook| {
        if let Some(lock) = lock.lock().unwrap().take() {
            let (entered, running) = mpsc::channel();
            hook.spawner().spawn_blocking("deaf", move |_| {
                entered.send(())?;
                let _ = lock.recv();
                Ok(())
            });
            running.recv().unwrap();
        }
        async { Ok(()) }
    });
    let kernel = script.kernel(Schedule::Rounds, &["Lone"]);
    let app = kernel.stop_timeout(std::time::Duration::from_millis(200)).boot().await.unwrap();
    let error = app.handle().restart::<Lone>().await.unwrap_err().to_string();
    assert!(
        error.contains("its last generation has not ended") && error.contains("deaf"),
        "{error}"
    );
    assert_eq!(script.count("start Lone"), 1);

    drop(key);
    app.handle().health_changes().wait_for(|health| health.is_ready()).await.unwrap();
    assert_eq!(script.count("start Lone"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_fails_is_the_answer_and_the_subsystem_is_held() {
    let script = Script::new().breaks("Lone", Stop, Break::Error);
    let app = script.kernel(Schedule::Rounds, &["Lone"]).boot().await.unwrap();
    let error = app.handle().stop::<Lone>().await.unwrap_err();
    assert_eq!(error.to_string(), "`Lone` failed to stop: broken");
    assert_eq!(state(&app.handle(), "Lone"), Down);
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_to_wind_up_is_the_answer_to_a_stop() {
    let script = Script::new().on("Repo", Start, |hook| async move {
        hook.spawner().spawn_graceful("flush", |stopping| async move {
            stopping.requested().await;
            Break::Error.now().await
        });
        Ok(())
    });
    let app = script.kernel(Schedule::Rounds, &["Repo"]).boot().await.unwrap();
    let error = app.handle().stop::<Pool>().await.unwrap_err();
    assert_eq!(error.to_string(), "`Repo` failed in task `flush`: broken");
    assert_eq!([state(&app.handle(), "Pool"), state(&app.handle(), "Repo")], [Down, Down]);
    app.shutdown().await.unwrap();
}
