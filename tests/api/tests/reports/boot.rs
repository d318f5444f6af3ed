use kernel::event::{HookOutcome, Removal};
use kernel::prelude::*;
use kernel::report::{BootOutcome, BootReport};
use kernel::{Builder, Phase, Stage};

use crate::shop::{Index, Memory, finished, ms, shop};

async fn report(builder: Builder) -> BootReport {
    finished(builder).await.boot_report().unwrap()
}

fn waits(report: &BootReport) -> Vec<(&str, u128, u128)> {
    let waits = report.waits().iter();
    waits.map(|w| (w.subsystem(), w.for_phase().as_millis(), w.for_round().as_millis())).collect()
}

#[tokio::test(start_paused = true)]
async fn it_times_the_boot_and_each_phase_round_and_hook() {
    let report = report(shop("")).await;
    assert_eq!(report.outcome(), BootOutcome::Ready);
    assert_eq!((report.time_to_ready(), report.active()), (Some(ms(230)), 5));

    let timeline = report.timeline();
    let phases: Vec<_> =
        timeline.phases().iter().map(|p| (p.phase(), p.began(), p.elapsed())).collect();
    assert_eq!(
        phases,
        [
            (Phase::Foundation, ms(10), ms(10)),
            (Phase::Services, ms(20), ms(190)),
            (Phase::Runtime, ms(210), ms(20)),
        ]
    );
    let rounds = timeline.phases()[1].rounds().iter();
    let rounds: Vec<_> =
        rounds.map(|r| (r.round(), r.subsystems(), r.began(), r.elapsed())).collect();
    assert_eq!(
        rounds,
        [(1, &["Db", "Index"][..], ms(20), ms(100)), (2, &["Search"], ms(120), ms(90))]
    );

    let hook = timeline.hook("Index", Stage::Start).unwrap();
    assert_eq!((hook.began(), hook.elapsed()), (ms(20), ms(30)));
    assert_eq!(timeline.hooks().len(), 10, "the shutdown's hooks are not the boot's");
}

#[tokio::test(start_paused = true)]
async fn it_tells_a_wait_for_a_round_from_a_wait_for_a_phase() {
    assert_eq!(
        waits(&report(shop("")).await),
        [("Memory", 0, 0), ("Db", 0, 0), ("Index", 10, 0), ("Search", 0, 70), ("Web", 0, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn the_predicted_saving_is_what_the_eager_schedule_really_saves() {
    let eager = report(shop("").schedule(Schedule::Eager)).await;
    assert_eq!(eager.timeline().eager_saving(), ms(0));
    assert!(eager.waits().iter().all(|wait| wait.for_round().is_zero()));

    for (schedule, saving) in [(Schedule::Rounds, 70), (Schedule::Sequential, 100)] {
        let slower = report(shop("").schedule(schedule)).await;
        let timeline = slower.timeline();
        assert_eq!(timeline.critical_path(), ["Memory", "Index", "Search", "Web"]);
        assert_eq!(timeline.critical_path_time(), ms(150));
        assert_eq!(timeline.eager_saving(), ms(saving));
        assert_eq!(timeline.elapsed() - timeline.eager_saving(), eager.timeline().elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_degraded_boot_says_what_was_removed_and_why() {
    for schedule in [Schedule::Rounds, Schedule::Sequential, Schedule::Eager] {
        let report = report(shop("Index").policy(FailurePolicy::Degrade).schedule(schedule)).await;
        assert_eq!((report.outcome(), report.active()), (BootOutcome::Ready, 3));
        let reason =
            |name| report.removed().iter().find(|r| r.subsystem() == name).unwrap().reason();
        assert_eq!(reason("Index").to_string(), "`Index` failed to start: out of order");
        assert!(matches!(reason("Search"), Removal::DependencyFailed("Index")));
        assert_eq!(report.timeline().critical_path(), ["Memory", "Db", "Web"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_boot_has_a_report_with_the_hook_that_it_cut_short() {
    let report = report(shop("Index")).await;
    assert_eq!((report.outcome(), report.time_to_ready()), (BootOutcome::Failed, None));
    assert_eq!((report.active(), report.timeline().elapsed()), (0, ms(50)));
    assert_eq!(report.timeline().failures()[0].subsystem(), "Index");
    let db = report.timeline().hook("Db", Stage::Start).unwrap();
    assert!(matches!(db.outcome(), Some(HookOutcome::Cancelled)));
    assert_eq!(db.elapsed(), ms(30));
    assert!(report.to_string().contains("| not started\n"), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_boot_can_be_read_while_it_runs_and_after_it_is_interrupted() {
    let builder = shop("");
    let handle = builder.handle();
    assert!(handle.boot_report().is_none());
    let booting = tokio::spawn(builder.boot());
    tokio::time::sleep(ms(60)).await;

    let report = handle.boot_report().unwrap();
    assert_eq!(report.outcome(), BootOutcome::Booting);
    assert!(report.timeline().hook("Db", Stage::Start).unwrap().outcome().is_none());
    assert!(handle.shutdown_report().is_none());

    handle.request_shutdown();
    assert!(booting.await.unwrap().unwrap_err().is_interrupted());
    assert_eq!(handle.boot_report().unwrap().outcome(), BootOutcome::Interrupted);
}

#[config(section = "strict")]
#[derive(serde::Deserialize)]
struct Strict {
    #[expect(dead_code, reason = "only its absence matters")]
    port: u16,
}

#[tokio::test(start_paused = true)]
async fn a_config_mistake_is_in_the_report_and_a_plan_mistake_leaves_none() {
    let report = report(shop("").select::<Strict>()).await;
    assert_eq!(report.outcome(), BootOutcome::Failed);
    assert!(report.to_string().contains("strict.port"), "{report}");
    assert!(finished(shop("").select_named("Nobody")).await.boot_report().is_none());
}

#[subsystem(phase = Services, optional)]
struct Off;

impl Lifecycle for Off {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.disable()
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_disabled_or_left_out_is_listed_and_is_no_failure() {
    let report = report(shop("").select::<Off>().without::<Index>()).await;
    assert!(report.timeline().failures().is_empty());
    let listed =
        "Removed\n  Off: disabled\n  Index: left out on request\n  Search: depends on `Index`";
    assert!(report.to_string().contains(listed), "{report}");
}

#[subsystem(phase = Runtime, depends_on = [Memory])]
struct Hog;

impl Lifecycle for Hog {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        std::thread::sleep(ms(60));
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.spawn("crunch", async {
            std::thread::sleep(ms(80));
            Ok(())
        });
        tokio::time::sleep(ms(60_000)).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn it_names_the_hook_and_the_task_that_blocked_but_not_one_that_only_waited() {
    let report = report(shop("").select::<Hog>()).await;
    let blocked = |stage| {
        report.timeline().blocked().iter().find(|b| (b.subsystem(), b.stage()) == ("Hog", stage))
    };
    assert!(blocked(Stage::Initialize).unwrap().longest_poll() >= ms(60));
    assert!(blocked(Stage::Task).unwrap().longest_poll() >= ms(80));
    assert_eq!(blocked(Stage::Task).unwrap().task(), Some("crunch"));
    assert!(blocked(Stage::Start).is_none_or(|hook| hook.longest_poll() < ms(60_000)));
    assert!(report.to_string().contains(" in task `crunch`\n"), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_kernels_own_overhead_is_no_barrier() {
    let report = report(shop("").schedule(Schedule::Eager)).await;
    assert!(report.waits().iter().all(|wait| wait.for_round().is_zero()), "{report}");
    let db = report.waits().iter().find(|wait| wait.subsystem() == "Db").unwrap();
    assert_eq!(db.for_phase(), ms(0));
}
