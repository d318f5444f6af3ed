//! What listeners hear, and what a handle keeps.

use std::sync::{Arc, Mutex};

use kernel::Stage::{Start, Task};
use kernel::event::EventKind;
use kernel::{FailurePolicy, Handle, Schedule};
use tokio::time::{sleep, timeout};

use crate::script::{Break, Script, secs};

#[tokio::test]
async fn listeners_hear_what_the_handle_keeps_and_no_subscriber_is_installed() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let ear = heard.clone();
    let kernel = Script::new().kernel(Schedule::Rounds, &["Join"]);
    let kernel = kernel.on_event(move |event| ear.lock().unwrap().push(format!("{event:?}")));
    let handle = kernel.handle();
    kernel.run(async { Ok(()) }).await.unwrap();
    let kept: Vec<_> = handle.events().iter().map(|event| format!("{event:?}")).collect();
    assert!(kept.last().unwrap().contains("Finished"));
    assert_eq!(*heard.lock().unwrap(), kept);
    assert!(tracing::dispatcher::get_default(|it| it.is::<tracing::subscriber::NoSubscriber>()));
}

fn count(handle: &Handle, is_counted: impl Fn(&EventKind) -> bool) -> usize {
    handle.events().iter().filter(|event| is_counted(event.kind())).count()
}

#[tokio::test(start_paused = true)]
async fn recurring_events_are_bounded_and_push_out_no_step() {
    let script = Script::new().breaks("Spare", Start, Break::Error);
    let script = script.on("Index", Start, |hook| async move {
        (0..1100).for_each(|_| hook.spawner().spawn("failing", Break::Error.after(1)));
        Ok(())
    });
    let script = script.spawns("First", |_| Break::Error.after(2));
    let kernel = script.kernel(Schedule::Rounds, &["First", "Index", "Spare"]);
    let app = kernel.policy(FailurePolicy::Degrade).boot().await.unwrap();
    let (error, handle) = (app.wait().await.unwrap_err(), app.handle());

    // The error keeps 1,024 tolerated failures, and the fatal one besides.
    assert_eq!(error.failures().len(), 1025);
    assert_eq!(error.failures()[1024].subsystem(), "First");

    (0..1100).for_each(|_| drop(handle.reload()));
    let failed = |subsystem, stage| {
        count(&handle, |kind| {
            matches!(kind, EventKind::Failed { failure, .. }
                if (failure.subsystem(), failure.stage()) == (subsystem, stage))
        })
    };
    assert_eq!([failed("Spare", Start), failed("Index", Task), failed("First", Task)], [1, 0, 1]);
    assert_eq!(count(&handle, |kind| matches!(kind, EventKind::Reloaded { .. })), 1024);
    assert_eq!(count(&handle, |kind| matches!(kind, EventKind::Ready)), 1);
}

#[tokio::test(start_paused = true)]
async fn the_last_event_names_a_failure_but_not_an_interruption() {
    async fn last_error(script: Script) -> Option<String> {
        let kernel = script.kernel(Schedule::Rounds, &["First"]);
        let handle = kernel.handle();
        kernel.boot().await.unwrap_err();
        match handle.events().last().unwrap().kind() {
            EventKind::Finished { error, .. } => error.clone(),
            other => panic!("the last event is {other:?}"),
        }
    }

    let failed = last_error(Script::new().breaks("First", Start, Break::Error)).await;
    assert_eq!(failed.as_deref(), Some("`First` failed to start: broken"));
    let interrupted = Script::new().on("First", Start, |hook| {
        hook.handle.request_shutdown();
        Break::Hang.now()
    });
    assert_eq!(last_error(interrupted).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_handle_has_the_plan_once_the_boot_has_made_it() {
    let kernel = Script::new().kernel(Schedule::Rounds, &["Second"]);
    let (handle, planned) = (kernel.handle(), kernel.plan().unwrap());
    assert!(handle.plan().is_none());
    let _app = kernel.boot().await.unwrap();
    assert_eq!(handle.plan().unwrap().to_string(), planned.to_string());
}

#[tokio::test(start_paused = true)]
async fn a_watcher_of_health_is_woken_by_changes_and_by_nothing_else() {
    let app = Script::new().kernel(Schedule::Rounds, &["First"]).boot().await.unwrap();
    let (handle, mut changes) = (app.handle(), app.handle().health_changes());
    handle.reload().unwrap();
    assert!(!changes.has_changed().unwrap());
    tokio::spawn(async move {
        sleep(secs(1)).await;
        handle.request_shutdown();
    });
    timeout(secs(2), changes.changed()).await.unwrap().unwrap();
    assert!(!changes.borrow().is_ready());
}
