use kernel::event::ShutdownReason;
use kernel::prelude::*;
use kernel::{Phase, Stage};

use crate::shop::{finished, ms, shop};

#[tokio::test(start_paused = true)]
async fn it_times_each_stop_from_the_beginning_of_the_shutdown() {
    let report = finished(shop("").drain_delay(ms(100))).await.shutdown_report().unwrap();
    assert_eq!((report.reason(), report.is_finished()), (ShutdownReason::Requested, true));
    let timeline = report.timeline();
    assert_eq!(timeline.elapsed(), ms(190));
    let phases: Vec<_> =
        timeline.phases().iter().map(|p| (p.phase(), p.began(), p.elapsed())).collect();
    assert_eq!(
        phases,
        [
            (Phase::Runtime, ms(100), ms(15)),
            (Phase::Services, ms(115), ms(70)),
            (Phase::Foundation, ms(185), ms(5)),
        ]
    );
    assert_eq!(timeline.hook("Db", Stage::Stop).unwrap().elapsed(), ms(40));
    assert!(timeline.hook("Db", Stage::Start).is_none());
}

#[tokio::test(start_paused = true)]
async fn the_predicted_saving_is_what_an_eager_shutdown_really_saves() {
    let rounds = finished(shop("")).await.shutdown_report().unwrap();
    let eager = finished(shop("").schedule(Schedule::Eager)).await.shutdown_report().unwrap();
    assert_eq!(rounds.timeline().critical_path(), ["Web", "Db", "Memory"]);
    assert_eq!(rounds.timeline().eager_saving(), ms(30));
    assert_eq!(rounds.timeline().elapsed() - eager.timeline().elapsed(), ms(30));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_shows_who_was_stopped_and_who_discarded() {
    let report = finished(shop("Db")).await.shutdown_report().unwrap();
    assert_eq!(report.reason(), ShutdownReason::Failed);
    let hooks = report.timeline().hooks().iter();
    assert_eq!(
        hooks.map(|hook| format!("{} {}", hook.stage(), hook.subsystem())).collect::<Vec<_>>(),
        ["discard Web", "discard Search", "stop Index", "discard Db", "stop Memory"]
    );
}

#[subsystem(phase = Runtime, stop_timeout = "1s")]
struct Crash;

impl Lifecycle for Crash {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.spawn("pump", async {
            tokio::time::sleep(ms(500)).await;
            anyhow::bail!("ran dry")
        });
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn it_lists_the_task_that_caused_it_and_the_stop_that_hung() {
    let app = Kernel::builder().select::<Crash>().boot().await.unwrap();
    let handle = app.handle();
    app.wait().await.unwrap_err();
    let report = handle.shutdown_report().unwrap();
    let stages: Vec<_> = report.timeline().failures().iter().map(|f| f.stage()).collect();
    assert_eq!(stages, [Stage::Task, Stage::Stop]);
    assert!(report.to_string().starts_with("Stopped in 1.00 s, after a failure"), "{report}");
    assert!(handle.boot_report().unwrap().timeline().failures().is_empty());
}
