//! A constructor that is called again.

use std::sync::Arc;
use std::time::Duration;

use kernel::Stage::Start;
use kernel::event::EventKind;
use kernel::health::SubsystemState;
use kernel::{Handle, Schedule};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::built::state;
use crate::script::{Break, Script, secs};

under_every_schedule!(
    each_attempt_is_an_event_and_the_boot_goes_on_once_one_succeeds,
    the_last_error_is_the_failure_at_the_deadline,
    an_attempt_that_hangs_does_not_hide_the_error_before_it,
    a_limit_ends_the_attempts,
    a_shutdown_ends_them_at_once,
    an_attempt_begins_with_nothing_of_the_last,
);

fn retries(handle: &Handle) -> Vec<(u32, String)> {
    let retry = |kind: &EventKind| match kind {
        EventKind::Retrying { attempt, failure, .. } => {
            Some((*attempt, failure.cause().to_string()))
        }
        _ => None,
    };
    handle.events().iter().filter_map(|event| retry(event.kind())).collect()
}

async fn each_attempt_is_an_event_and_the_boot_goes_on_once_one_succeeds(schedule: Schedule) {
    let script = Script::new().fails_on("Patient", |call| call < 3);
    let app = script.kernel(schedule, &["Patient"]).boot().await.unwrap();
    let expected = [(1, "refused call 1".to_owned()), (2, "refused call 2".to_owned())];
    assert_eq!(retries(&app.handle()), expected);
    let health = app.handle().health();
    let patient = health.subsystem("Patient").unwrap();
    assert_eq!((patient.attempts(), patient.generation(), patient.cause()), (3, 1, None));
    assert_eq!(serde_json::to_value(patient).unwrap()["attempts"], 3);
    app.shutdown().await.unwrap();
    assert_eq!(script.teardown(), ["stop Patient"]);
}

async fn the_last_error_is_the_failure_at_the_deadline(schedule: Schedule) {
    let script = Script::new().fails_on("Patient", |_| true);
    let error = script.kernel(schedule, &["Patient"]).boot().await.unwrap_err();
    let calls = script.count("start Patient");
    assert!((8..=14).contains(&calls), "{calls}");
    assert_eq!(error.to_string(), format!("`Patient` failed to start: refused call {calls}"));
    assert_eq!(script.elapsed(), secs(30));
}

async fn an_attempt_that_hangs_does_not_hide_the_error_before_it(schedule: Schedule) {
    let script = Script::new().on("Patient", Start, |hook| {
        if hook.script.count("start Patient") == 1 { Break::Error } else { Break::Hang }.now()
    });
    let error = script.kernel(schedule, &["Patient"]).boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`Patient` failed to start: broken");
    assert_eq!(script.elapsed(), secs(30));
}

async fn a_limit_ends_the_attempts(schedule: Schedule) {
    let script = Script::new().fails_on("Hurried", |_| true);
    let error = script.kernel(schedule, &["Hurried"]).boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`Hurried` failed to start: refused call 3");
}

async fn a_shutdown_ends_them_at_once(schedule: Schedule) {
    let script = Script::new().fails_on("Patient", |_| true);
    let kernel = script.kernel(schedule, &["Patient"]);
    let handle = kernel.handle();
    let request = async {
        sleep(secs(10)).await;
        let health = handle.health();
        assert!(health.is_live() && !health.is_ready());
        assert!(health.subsystem("Patient").unwrap().cause().unwrap().contains("refused"));
        handle.request_shutdown();
    };
    assert!(tokio::join!(kernel.boot(), request).0.unwrap_err().is_interrupted());
    assert_eq!(script.elapsed(), secs(10));
}

async fn an_attempt_begins_with_nothing_of_the_last(schedule: Schedule) {
    let script = Script::new().on("Patient", Start, |hook| async move {
        if hook.script.count("start Patient") > 1 {
            hook.script.note("second attempt");
            return Ok(());
        }
        let held = hook.script.note_on_drop("task gone");
        hook.spawner().spawn("endless", async move {
            let _held = held;
            Break::Hang.now().await
        });
        // Its failure ends the attempt, as the constructor's own would.
        hook.spawner().spawn("driver", Break::Panic.after(1));
        Break::Hang.now().await
    });
    let app = script.kernel(schedule, &["Patient"]).boot().await.unwrap();
    script.assert_order(&["task gone", "second attempt"]);
    assert_eq!(retries(&app.handle()), [(1, "panicked: shattered".to_owned())]);
    app.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_periodic_task_that_fails_with_its_attempt_does_not_degrade_the_next() {
    let retrying = Arc::new(Notify::new());
    let heard = retrying.clone();
    let script = Script::new().on("Patient", Start, move |hook| {
        let heard = heard.clone();
        async move {
            if hook.script.count("start Patient") > 1 {
                return Ok(());
            }
            let began = Arc::new(Notify::new());
            let has_begun = began.clone();
            hook.spawner().task("poll").every(secs(60)).spawn(move || {
                let (began, heard) = (began.clone(), heard.clone());
                async move {
                    began.notify_one();
                    heard.notified().await;
                    Break::Error.now().await
                }
            });
            has_begun.notified().await;
            Break::Error.now().await
        }
    });
    // The listener keeps the kernel between the event and the cancellation of the task.
    let kernel = script.kernel(Schedule::Rounds, &["Patient"]).on_event(move |event| {
        if let EventKind::Retrying { .. } = event.kind() {
            retrying.notify_one();
            std::thread::sleep(Duration::from_millis(80));
        }
    });
    let app = kernel.boot().await.unwrap();
    assert_eq!(state(&app.handle(), "Patient"), SubsystemState::Running);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_no_other_can_follow_is_told_of_if_a_shutdown_comes_first() {
    let script = Script::new().on("Hurried", Start, |_| Break::Error.now());
    let kernel = script.kernel(Schedule::Rounds, &["Hurried"]);
    let kernel = kernel.start_timeout(Duration::from_millis(900));
    let handle = kernel.handle();
    let request = async {
        sleep(Duration::from_millis(500)).await;
        handle.request_shutdown();
    };
    assert!(tokio::join!(kernel.boot(), request).0.unwrap_err().is_interrupted());
    assert!(handle.events().iter().any(|event| matches!(event.kind(), EventKind::Failed { .. })));
}
