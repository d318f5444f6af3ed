//! Going on without an optional subsystem.

use kernel::Stage::{self, Discard, Initialize, Start as Starting};
use kernel::event::{EventKind, Removal};
use kernel::prelude::*;
use kernel::{Builder, Handle, NoProviders};

use crate::script::{Break, Index, Script, Warmer, scripted, secs};

scripted! {
    #[subsystem(phase = Services, depends_on = [Script], wants = [Warmer])] Hopeful;
}

#[subsystem(phase = Services, depends_on = [Script], wants = [Index])]
struct Curious;

impl Lifecycle for Curious {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.of::<Script>().note(format!("index: {}", cx.maybe::<Index>().is_some()));
        Ok(())
    }
}

fn degrading(script: &Script, schedule: Schedule, roots: &[&str]) -> Builder {
    script.kernel(schedule, roots).policy(FailurePolicy::Degrade)
}

fn removals(handle: &Handle) -> Vec<(&'static str, Removal)> {
    let removal = |kind: &EventKind| match kind {
        EventKind::Removed { subsystem, reason, .. } => Some((*subsystem, reason.clone())),
        _ => None,
    };
    handle.events().iter().filter_map(|event| removal(event.kind())).collect()
}

under_every_schedule!(
    a_failed_start_removes_all_that_depends_on_it,
    a_failed_initialize_keeps_its_dependents_from_being_built,
    the_report_has_the_cause_of_a_removal,
    what_is_wanted_is_there_only_if_it_started,
    a_timeout_leaves_the_next_subsystem_its_whole_deadline,
    a_tolerated_failure_does_not_cancel_the_starts_beside_it,
    a_failed_discard_of_what_was_removed_does_not_end_the_boot,
    nothing_waits_for_a_subsystem_that_was_removed,
);

async fn a_failed_start_removes_all_that_depends_on_it(schedule: Schedule) {
    for how in Break::ALL {
        let script = Script::new().breaks("Index", Starting, how);
        let app = degrading(&script, schedule, &["Stats", "Api"]).boot().await.unwrap();
        assert_eq!(script.ran(Starting), ["Index", "Api"]);
        assert_eq!(script.teardown(), ["discard Stats", "discard Warmer", "discard Index"]);
        assert!(app.enter(async { NoProviders::<Index>::try_current().is_err() }).await);

        app.shutdown().await.unwrap();
        assert_eq!(script.teardown()[3..], ["stop Api"]);
    }
}

async fn a_failed_initialize_keeps_its_dependents_from_being_built(schedule: Schedule) {
    for how in Break::ALL {
        let script = Script::new().breaks("Index", Initialize, how);
        degrading(&script, schedule, &["Stats", "Api"]).run(async { Ok(()) }).await.unwrap();
        assert_eq!(script.ran(Initialize), ["Index", "Api"]);
        assert_eq!(script.teardown(), ["stop Api"]);
    }
}

async fn the_report_has_the_cause_of_a_removal(schedule: Schedule) {
    let script = Script::new().breaks("Index", Starting, Break::Error);
    let app = degrading(&script, schedule, &["Stats"]).boot().await.unwrap();
    let reasons: Vec<_> =
        removals(&app.handle()).iter().map(|(name, why)| format!("{name}: {why}")).collect();
    let expected = [
        "Index: `Index` failed to start: broken",
        "Warmer: depends on `Index`, which failed",
        "Stats: depends on `Index`, which failed",
    ];
    assert_eq!(reasons, expected);
    let report = app.handle().boot_report().unwrap().to_string();
    assert!(report.contains("broken"), "{report}");
}

async fn what_is_wanted_is_there_only_if_it_started(schedule: Schedule) {
    let working = Script::new().takes("Index", Starting, 1);
    let failing = Script::new().on("Index", Starting, |_| Break::Error.after(1));
    for (script, seen) in [(working, "index: true"), (failing, "index: false")] {
        degrading(&script, schedule, &["Curious"]).run(async { Ok(()) }).await.unwrap();
        assert!(script.has(seen), "{:?}", script.lines());
    }
}

async fn a_timeout_leaves_the_next_subsystem_its_whole_deadline(schedule: Schedule) {
    let script = Script::new().breaks("Index", Starting, Break::Hang).takes("Api", Starting, 4);
    let app = degrading(&script, schedule, &["Api"]).start_timeout(secs(5)).boot().await.unwrap();
    assert_eq!(script.time_of("start Api ok"), secs(9));
    assert_eq!(removals(&app.handle()).len(), 1);
}

async fn a_tolerated_failure_does_not_cancel_the_starts_beside_it(schedule: Schedule) {
    let script = Script::new().breaks("Index", Starting, Break::Error).takes("Spare", Starting, 3);
    degrading(&script, schedule, &["Index", "Spare"]).run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.teardown(), ["discard Index", "stop Spare"]);
}

async fn a_failed_discard_of_what_was_removed_does_not_end_the_boot(schedule: Schedule) {
    for how in Break::ALL {
        let script =
            Script::new().breaks("Index", Starting, Break::Error).breaks("Warmer", Discard, how);
        let app = degrading(&script, schedule, &["Warmer", "Api"]).boot().await.unwrap();
        script.assert_order(&["discard Warmer", "discard Index ok", "start Api ok"]);
        assert!(app.handle().events().iter().any(|event| matches!(
            event.kind(),
            EventKind::Failed { failure, fatal: false, .. } if failure.stage() == Stage::Discard
        )));
    }
}

async fn nothing_waits_for_a_subsystem_that_was_removed(schedule: Schedule) {
    let script = Script::new().breaks("Index", Initialize, Break::Error).takes("Left", Starting, 5);
    let _app = degrading(&script, schedule, &["Hopeful", "Left"]).boot().await.unwrap();
    // One at a time, it follows `Left` in the plan.
    let expected = if schedule == Schedule::Sequential { 5 } else { 0 };
    assert_eq!(script.time_of("start Hopeful"), secs(expected));
}
