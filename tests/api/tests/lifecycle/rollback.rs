//! A failure that ends the boot.

use kernel::Stage::{Discard, Initialize, Start, Stop};
use kernel::event::EventKind;
use kernel::{Cause, ErrorKind, FailurePolicy, Schedule};

use crate::script::{Break, Script, failures, secs};

under_every_schedule!(
    a_failed_initialize_discards_what_came_before_and_starts_nothing,
    a_failed_start_stops_what_started_and_discards_the_rest,
    a_failed_rollback_is_reported_after_its_cause,
    failures_of_one_moment_are_all_reported,
    a_failure_cancels_the_starts_beside_it,
    fail_fast_does_not_spare_an_optional_subsystem,
    degrade_does_not_spare_a_mandatory_subsystem,
    the_tasks_of_a_failed_start_end_before_its_discard,
    the_error_keeps_its_type_and_its_chain,
);

async fn a_failed_initialize_discards_what_came_before_and_starts_nothing(schedule: Schedule) {
    for how in Break::ALL {
        let script = Script::new().breaks("Second", Initialize, how);
        let error = script.kernel(schedule, &["Base", "Third"]).boot().await.unwrap_err();
        assert_eq!(failures(&error), [("Second", Initialize, how)]);
        assert_eq!(script.ran(Initialize), ["Base", "First", "Second"]);
        assert!(script.ran(Start).is_empty());
        assert_eq!(script.teardown(), ["discard First", "discard Base"]);
    }
}

async fn a_failed_start_stops_what_started_and_discards_the_rest(schedule: Schedule) {
    for how in Break::ALL {
        let script = Script::new().breaks("Second", Start, how);
        let kernel = script.kernel(schedule, &["Third"]);
        let handle = kernel.handle();
        let error = kernel.boot().await.unwrap_err();
        assert_eq!(failures(&error), [("Second", Start, how)]);
        assert_eq!((error.kind(), error.is_interrupted()), (ErrorKind::Subsystem, false));
        assert_eq!(script.ran(Start), ["First", "Second"]);
        assert_eq!(script.teardown(), ["discard Third", "discard Second", "stop First"]);
        assert!(!handle.events().iter().any(|event| matches!(event.kind(), EventKind::Ready)));
    }
}

async fn a_failed_rollback_is_reported_after_its_cause(schedule: Schedule) {
    let script = Script::new()
        .breaks("Third", Start, Break::Error)
        .breaks("Third", Discard, Break::Panic)
        .breaks("Second", Stop, Break::Hang);
    let error = script.kernel(schedule, &["Third"]).boot().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "3 failures:\n  - `Third` failed to start: broken\n  - `Third` failed to discard: \
         panicked: shattered\n  - `Second` failed to stop: timed out after 10s"
    );
    assert!(script.has("stop First ok"));
}

async fn failures_of_one_moment_are_all_reported(schedule: Schedule) {
    let at_once =
        Script::new().breaks("Left", Start, Break::Error).breaks("Right", Start, Break::Panic);
    let later =
        Script::new()
            .on("Left", Start, |_| Break::Error.after(1))
            .on("Right", Start, |_| Break::Panic.after(1));
    for script in [at_once, later] {
        let error = script.kernel(schedule, &["Join"]).boot().await.unwrap_err();
        let mut reported = failures(&error);
        reported.sort();
        let both = [("Left", Start, Break::Error), ("Right", Start, Break::Panic)];
        // One at a time, the second never starts.
        assert_eq!(reported, both[..if schedule == Schedule::Sequential { 1 } else { 2 }]);
        assert_eq!(script.ran_in_any_order(Discard), ["Join", "Left", "Right"]);
    }
}

async fn a_failure_cancels_the_starts_beside_it(schedule: Schedule) {
    let script = Script::new().on("Left", Start, |_| Break::Error.after(1));
    let script = script.on("Right", Start, |hook| async move {
        let _note = hook.script.note_on_drop("dropped");
        Break::Hang.now().await
    });
    let error = script.kernel(schedule, &["Join"]).boot().await.unwrap_err();
    assert_eq!(failures(&error), [("Left", Start, Break::Error)]);
    assert_eq!(script.elapsed(), secs(1));
    if schedule == Schedule::Sequential {
        assert_eq!(script.ran(Start), ["Left"]);
    } else {
        script.assert_order(&["dropped", "discard Join", "discard Right"]);
    }
}

async fn fail_fast_does_not_spare_an_optional_subsystem(schedule: Schedule) {
    let script = Script::new().breaks("Index", Start, Break::Error);
    let error = script.kernel(schedule, &["Base", "Api"]).boot().await.unwrap_err();
    assert_eq!(failures(&error), [("Index", Start, Break::Error)]);
    assert_eq!(script.teardown(), ["discard Api", "discard Index", "stop Base"]);
}

async fn degrade_does_not_spare_a_mandatory_subsystem(schedule: Schedule) {
    let script =
        Script::new().breaks("Index", Start, Break::Panic).breaks("Api", Start, Break::Error);
    let kernel = script.kernel(schedule, &["Base", "Api"]).policy(FailurePolicy::Degrade);
    let error = kernel.boot().await.unwrap_err();
    assert_eq!(failures(&error), [("Index", Start, Break::Panic), ("Api", Start, Break::Error)]);
    assert_eq!(script.teardown(), ["discard Index", "discard Api", "stop Base"]);
}

async fn the_tasks_of_a_failed_start_end_before_its_discard(schedule: Schedule) {
    let script = Script::new().on("Second", Start, |hook| async move {
        let note = hook.script.note_on_drop("dropped");
        hook.spawner().spawn("work", async move {
            let _note = note;
            Break::Hang.now().await
        });
        Break::Error.after(1).await
    });
    script.kernel(schedule, &["Second"]).boot().await.unwrap_err();
    script.assert_order(&["dropped", "discard Second", "stop First"]);
}

async fn the_error_keeps_its_type_and_its_chain(schedule: Schedule) {
    let script = Script::new().on("First", Start, |_| async {
        Err(kernel::Error::new(std::io::Error::other("disk full")).context("cannot migrate"))
    });
    let error = script.kernel(schedule, &["First"]).boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`First` failed to start: cannot migrate: disk full");
    let cause = error.failures()[0].cause();
    assert!(matches!(cause, Cause::Error(error) if error.is::<std::io::Error>()));
}
