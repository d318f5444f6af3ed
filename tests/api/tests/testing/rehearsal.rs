//! What a rehearsal tries, and what it catches.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use kernel::prelude::*;
use kernel::testing::{Fault, Rehearsal, RehearsalError};
use kernel::{Builder, Stage};
use tokio::time::Instant;

use crate::faulty::Checkout;
use crate::graph::{Checked, Db, DbContext, IndexContext, Leaky, Off, Presumptuous, sound};

pub fn failed_cases(error: &RehearsalError) -> Vec<String> {
    let failed = error.report().outcomes().iter().filter(|outcome| !outcome.problems().is_empty());
    failed.map(|outcome| outcome.case().to_string()).collect()
}

/// The six cases in which `name` fails during the boot.
fn boot_failures_of(name: &str) -> Vec<String> {
    let faults = |stage| ["error", "panic", "hang"].map(|fault| format!("{name}:{stage}:{fault}"));
    ["initialize", "start"].map(faults).concat()
}

fn checkout() -> Builder {
    Kernel::builder().select::<Checkout>().policy(FailurePolicy::Degrade)
}

#[tokio::test(start_paused = true)]
async fn a_sound_graph_passes_every_case_under_every_policy_and_schedule() {
    for policy in [FailurePolicy::FailFast, FailurePolicy::Degrade] {
        for schedule in [Schedule::Rounds, Schedule::Sequential, Schedule::Eager] {
            let began = Instant::now();
            let rehearsal = Rehearsal::new(|| sound().policy(policy).schedule(schedule));
            let report = rehearsal.run().await.unwrap();
            // Also the one wait of `Search`, and two faults in the task of `Web`.
            assert_eq!(report.outcomes().len(), 2 + 4 * 3 * 5 + 1 + 2);
            assert!(began.elapsed() < Duration::from_secs(1), "twelve hangs cost their deadlines");

            let outcome = report.outcome("index:start:hang").unwrap();
            let degrades = policy == FailurePolicy::Degrade;
            assert_eq!((outcome.came_up(), outcome.error().is_none()), (degrades, degrades));
            assert_eq!(outcome.removed(), if degrades { &["Index", "Search"][..] } else { &[] });
            assert!(
                report.outcome("Search:start:shutdown").unwrap().error().unwrap().is_interrupted()
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_passes_on_threads_and_a_real_clock() {
    let report = Rehearsal::new(|| sound().schedule(Schedule::Eager)).run().await.unwrap();
    assert_eq!(report.outcomes().len(), 65);
}

#[tokio::test(start_paused = true)]
async fn the_table_says_what_each_fault_takes_down() {
    let table = Rehearsal::new(sound).run().await.unwrap().to_string();
    let rows: Vec<_> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "Db start error, panic, hang rolls back everything ok",
        "Index start error, panic, hang degrades Index, Search ok",
        "Index start shutdown interrupted everything ok",
        "Web stop error, panic, hang ends in error - ok",
        "Web task accept error, panic shuts down everything ok",
        "65 cases, 0 failed",
    ] {
        assert!(rows.iter().any(|printed| printed == row), "no `{row}` in\n{table}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_hangs_without_an_optional_dependency_is_caught() {
    let error = Rehearsal::new(checkout).run().await.unwrap_err();
    let in_the_writer =
        ["error", "panic"].map(|fault| format!("Checkout/cache writer:task:{fault}"));
    assert_eq!(failed_cases(&error), [&boot_failures_of("Cache")[..], &in_the_writer].concat());
    let expected = "Cache:start:error\n  - `Checkout` failed to stop: timed out after 10s\n  replay: \
                    KERNEL_REHEARSE='Cache:start:error' ";
    assert!(error.to_string().contains(expected), "{error}");
}

#[tokio::test(start_paused = true)]
async fn one_case_can_be_replayed() {
    let error = Rehearsal::new(checkout).only("cache:start:panic").run().await.unwrap_err();
    assert_eq!(failed_cases(&error), ["Cache:start:panic"]);
    assert_eq!(error.report().outcomes().len(), 2);

    let error = Rehearsal::new(checkout).only("Cache:strat:panic").run().await.unwrap_err();
    assert!(error.to_string().ends_with("the nearest is `Cache:start:panic`"), "{error}");
}

#[test]
fn the_environment_picks_the_case_to_replay() {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["a_stop_that_hangs_without", "--nocapture"])
        .env("KERNEL_REHEARSE", "Cache:start:hang")
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("2 cases, 1 failed"), "{printed}");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_presumes_what_is_only_wanted_is_caught() {
    let kernel = || Kernel::builder().select::<Presumptuous>().policy(FailurePolicy::Degrade);
    let error = Rehearsal::new(kernel).run().await.unwrap_err();
    assert_eq!(failed_cases(&error), boot_failures_of("Index"));
}

#[tokio::test(start_paused = true)]
async fn a_detached_task_is_caught_unless_allowed() {
    let kernel = || Kernel::builder().select::<Leaky>();
    let error = Rehearsal::new(kernel).run().await.unwrap_err();
    assert!(error.to_string().contains("1 task(s) from `tokio::spawn`"), "{error}");
    Rehearsal::new(kernel).allow_detached_tasks().run().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_graph_that_does_not_boot_fails_at_the_clean_case() {
    let kernel = || sound().inject::<Db>(Stage::Start, Fault::Error);
    let error = Rehearsal::new(kernel).run().await.unwrap_err();
    assert!(
        error.to_string().starts_with("1 of 1 cases failed\n\nclean\n  - `Db` failed to start")
    );

    let error = Rehearsal::new(|| sound().select_named("Nothing")).run().await.unwrap_err();
    assert!(error.to_string().contains("`Nothing`"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_never_strikes_is_not_a_pass() {
    let mut boots = 0;
    let fickle = || {
        boots += 1;
        if boots == 1 { sound() } else { sound().replace(DbContext { url: "" }) }
    };
    let error = Rehearsal::new(fickle).only("Db:stop:error").run().await.unwrap_err();
    assert!(error.to_string().contains("did not report that `Db` failed to stop"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn hooks_that_never_run_get_no_cases() {
    let kernel = || Kernel::builder().select::<Off>().select::<Db>().replace(DbContext { url: "" });
    let report = Rehearsal::new(kernel).run().await.unwrap();
    let hooks = report.outcomes()[2..].iter().map(|it| (it.case().subsystem(), it.case().stage()));
    assert_eq!(hooks.collect::<Vec<_>>(), [(Some("Off"), Some(Stage::Initialize)); 5]);
}

#[tokio::test(start_paused = true)]
async fn the_check_runs_after_every_case_and_can_fail_one() {
    let checked = RefCell::new(Vec::new());
    let rehearsal = Rehearsal::new(sound).check(async |outcome| {
        let case = outcome.case().to_string();
        checked.borrow_mut().push(case.clone());
        anyhow::ensure!(case != "Db:stop:hang", "the lock file is still there");
        assert_ne!(case, "Web:start:delay");
        Ok(())
    });
    let error = rehearsal.run().await.unwrap_err();
    assert_eq!(failed_cases(&error), ["Db:stop:hang", "Web:start:delay"]);
    assert!(error.to_string().contains("the check failed: the lock file is still there"));
    assert_eq!(checked.borrow().len(), 65);
}

#[tokio::test(start_paused = true)]
async fn the_exercise_sees_the_contexts_of_what_came_up() {
    let exercised = Cell::new(0);
    let rehearsal = Rehearsal::new(sound).exercise(async |_| {
        exercised.set(exercised.get() + 1);
        Ok(IndexContext::try_current().map(drop)?)
    });
    let error = rehearsal.run().await.unwrap_err();
    assert_eq!(failed_cases(&error), boot_failures_of("Index"));
    let came_up = error.report().outcomes().iter().filter(|outcome| outcome.came_up());
    // The failure of the one task ends the kernel before its exercise.
    assert_eq!(exercised.get(), came_up.filter(|it| it.case().task().is_none()).count());
}

#[tokio::test(start_paused = true)]
async fn the_exercise_waits_for_the_first_answer_of_each_health_check() {
    let (latest, seen) = (RefCell::new(None), RefCell::new(Vec::new()));
    let kernel = || {
        let builder = Kernel::builder().select::<Checked>();
        latest.replace(Some(builder.handle()));
        builder
    };
    let rehearsal = Rehearsal::new(kernel).only("Checked:start:delay").exercise(async |_| {
        seen.borrow_mut().push(latest.take().unwrap().health().is_ready());
        Ok(())
    });
    rehearsal.run().await.unwrap();
    assert_eq!(seen.take(), [true, true]);
}
