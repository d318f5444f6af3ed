//! What follows when a `restart` subsystem fails.

use std::time::Duration;

use kernel::Stage::{Start, Stop, Task};
use kernel::event::EventKind;
use kernel::health::SubsystemState::{Degraded, Down, Failed, Running};
use kernel::prelude::{Init, Kernel, Lifecycle, subsystem};
use kernel::{App, Collected, Context, FailurePolicy, Schedule};
use tokio::time::{sleep, timeout};

use crate::built::{Menu, Reader, generation, state};
use crate::script::{Break, Script, failures, secs};

under_every_schedule!(
    a_failed_task_rebuilds_its_subsystem_and_the_dependents,
    the_service_is_live_and_not_ready_while_a_mandatory_one_is_down,
    past_the_limit_a_mandatory_one_ends_the_kernel,
    past_the_limit_an_optional_one_is_degraded_or_removed,
    a_mandatory_one_that_never_started_fails_the_boot,
    an_optional_one_that_fails_at_boot_rejoins_with_its_dependents,
    a_collector_goes_on_without_an_optional_contributor_and_waits_for_a_mandatory_one,
    the_boot_is_not_complete_while_a_mandatory_one_is_being_rebuilt,
    a_shutdown_during_a_backoff_is_clean,
    one_that_runs_past_its_limit_comes_back_with_its_dependency_or_on_request,
    a_constructor_is_not_retried_on_a_dependency_that_has_failed,
    a_rebuild_that_retries_without_end_lets_the_others_go_first,
    one_that_passes_its_limit_on_the_way_down_comes_back_with_its_dependency,
    a_mandatory_one_that_cannot_start_on_a_rebuilt_dependency_fails_the_boot,
    a_collector_waits_for_a_mandatory_contributor_in_the_boot,
    a_collector_that_fails_on_a_dead_contributor_is_rebuilt_before_the_boot_ends,
);

/// The task of `name` fails after a second in the generations that `fails` picks. Its constructor
/// fails from then until `down_for` has passed.
fn crashing(name: &'static str, fails: fn(usize) -> bool, down_for: Duration) -> Script {
    Script::new().on(name, Start, move |hook| async move {
        let call = hook.script.count(&format!("start {name}"));
        anyhow::ensure!(call == 1 || hook.script.elapsed() >= secs(1) + down_for, "refused");
        if fails(call) {
            hook.spawner().spawn("work", Break::Error.after(1));
        }
        Ok(())
    })
}

async fn a_failed_task_rebuilds_its_subsystem_and_the_dependents(schedule: Schedule) {
    let script = crashing("Pool", |call| call == 1, Duration::ZERO);
    let app = script.kernel(schedule, &["Portal", "Lone", "Lookup"]).boot().await.unwrap();
    let (booted, events) = (script.lines().len(), app.handle().events().len());
    sleep(secs(5)).await;
    let down = ["stop Portal", "drop Portal", "stop Repo", "drop Repo", "stop Pool", "drop Pool"];
    let up = ["start Pool", "start Repo", "start Portal"];
    assert_eq!(script.since(booted), [&down[..], &up[..]].concat());
    let later = format!("{:?}", &app.handle().events()[events..]);
    assert!(
        !["Lone", "Lookup", "Table", "Phase"].iter().any(|name| later.contains(name)),
        "{later}"
    );
    assert_eq!(["Pool", "Portal", "Lone"].map(|name| generation(&app.handle(), name)), [2, 2, 1]);
    assert!(app.handle().health().is_ready());
    app.shutdown().await.unwrap();
}

async fn the_service_is_live_and_not_ready_while_a_mandatory_one_is_down(schedule: Schedule) {
    let script = crashing("Pool", |call| call == 1, secs(600));
    let app = script.kernel(schedule, &["Repo"]).boot().await.unwrap();
    let handle = app.handle();
    sleep(secs(300)).await;
    let health = handle.health();
    assert!(health.is_live() && !health.is_ready());
    assert_eq!([state(&handle, "Pool"), state(&handle, "Repo")], [Down, Down]);
    assert_eq!(health.subsystem("Repo").unwrap().cause(), Some("it follows `Pool`"));
    assert_eq!(health.subsystem("Pool").unwrap().cause(), Some("`Pool` failed to start: refused"));
    sleep(secs(312)).await;
    assert!(handle.health().is_ready());
    assert_eq!(generation(&handle, "Repo"), 2);
    app.shutdown().await.unwrap();
}

async fn past_the_limit_a_mandatory_one_ends_the_kernel(schedule: Schedule) {
    let script = crashing("Fragile", |_| true, Duration::ZERO);
    let app = script.kernel(schedule, &["Fragile"]).boot().await.unwrap();
    assert_eq!(failures(&app.wait().await.unwrap_err()), [("Fragile", Task, Break::Error)]);
    assert_eq!(["start", "stop", "drop"].map(|it| script.count(&format!("{it} Fragile"))), [3; 3]);
}

async fn past_the_limit_an_optional_one_is_degraded_or_removed(schedule: Schedule) {
    for (down_for, ends_as) in [(Duration::ZERO, Degraded), (secs(30), Failed)] {
        let script = crashing("Brittle", |call| call <= 2, down_for);
        let kernel = script.kernel(schedule, &["Brittle", "Base"]).policy(FailurePolicy::Degrade);
        let app = kernel.boot().await.unwrap();
        sleep(secs(60)).await;
        assert_eq!((state(&app.handle(), "Brittle"), script.count("start Brittle")), (ends_as, 2));
        assert!(app.handle().health().is_ready());

        app.handle().restart_named("Brittle").await.unwrap();
        assert_eq!(state(&app.handle(), "Brittle"), Running);
        app.shutdown().await.unwrap();
    }
}

async fn a_mandatory_one_that_never_started_fails_the_boot(schedule: Schedule) {
    let script = Script::new().breaks("Pool", Start, Break::Error);
    let error = script.kernel(schedule, &["Repo"]).boot().await.unwrap_err();
    assert_eq!(failures(&error), [("Pool", Start, Break::Error)]);
}

async fn an_optional_one_that_fails_at_boot_rejoins_with_its_dependents(schedule: Schedule) {
    let script = Script::new().fails_on("Feed", |call| call < 4);
    let app = script.kernel(schedule, &["Digest", "Reader"]).boot().await.unwrap();
    let handle = app.handle();
    let has_feed = || app.enter(async { Reader::current().feed.get().is_some() });
    assert!(handle.health().is_ready() && !has_feed().await);
    assert_eq!([state(&handle, "Feed"), state(&handle, "Digest")], [Down, Down]);

    sleep(secs(5)).await;
    assert!(has_feed().await);
    assert_eq!([state(&handle, "Feed"), state(&handle, "Digest")], [Running, Running]);
    assert_eq!([script.count("start Digest"), script.count("start Reader")], [1, 1]);
    app.shutdown().await.unwrap();
}

pub async fn menu(app: &App) -> Option<Vec<&'static str>> {
    let dishes = |menu: &Menu| menu.dishes.iter().map(|dish| dish.0).collect();
    app.enter(async { Menu::try_with(dishes).ok() }).await
}

async fn a_collector_goes_on_without_an_optional_contributor_and_waits_for_a_mandatory_one(
    schedule: Schedule,
) {
    for (name, meanwhile) in [("Feed", Some(vec!["Repo"])), ("Pool", None)] {
        let script = crashing(name, |call| call == 1, secs(20));
        let app = script.kernel(schedule, &["Menu"]).boot().await.unwrap();
        assert_eq!(menu(&app).await.unwrap(), ["Feed", "Repo"]);
        sleep(secs(10)).await;
        assert_eq!(menu(&app).await, meanwhile);
        sleep(secs(30)).await;
        assert_eq!(menu(&app).await.unwrap(), ["Feed", "Repo"]);
        app.shutdown().await.unwrap();
    }
}

async fn the_boot_is_not_complete_while_a_mandatory_one_is_being_rebuilt(schedule: Schedule) {
    let script = crashing("Pool", |call| call == 1, secs(20)).takes("Portal", Start, 3);
    let app = script.kernel(schedule, &["Portal"]).boot().await.unwrap();
    assert!(script.elapsed() > secs(21) && app.handle().health().is_ready());
    let is_ready = |kind: &EventKind| matches!(kind, EventKind::Ready);
    assert_eq!(app.handle().events().iter().filter(|event| is_ready(event.kind())).count(), 1);
}

async fn a_shutdown_during_a_backoff_is_clean(schedule: Schedule) {
    let script = crashing("Pool", |call| call == 1, secs(600));
    let app = script.kernel(schedule, &["Repo", "Base"]).boot().await.unwrap();
    sleep(secs(100)).await;
    app.shutdown().await.unwrap();
    assert_eq!(script.elapsed(), secs(100));
    assert_eq!(script.teardown(), ["stop Repo", "stop Pool", "stop Base"]);
}

async fn one_that_runs_past_its_limit_comes_back_with_its_dependency_or_on_request(
    schedule: Schedule,
) {
    let script = crashing("Flimsy", |call| call <= 2, Duration::ZERO);
    let kernel = script.kernel(schedule, &["Flimsy", "Base"]).policy(FailurePolicy::Degrade);
    let app = kernel.boot().await.unwrap();
    let handle = app.handle();
    let flimsy = || (state(&handle, "Flimsy"), generation(&handle, "Flimsy"));
    sleep(secs(5)).await;
    assert_eq!(flimsy(), (Degraded, 1));

    handle.restart_named("Pool").await.unwrap();
    assert_eq!(flimsy(), (Running, 2));
    sleep(secs(5)).await;
    assert_eq!(flimsy(), (Degraded, 2));

    handle.start_named("Flimsy").await.unwrap();
    assert_eq!(flimsy(), (Running, 3));
    app.shutdown().await.unwrap();
}

async fn a_constructor_is_not_retried_on_a_dependency_that_has_failed(schedule: Schedule) {
    // `Dogged` can be built on the third `Pool` only: the first dies in the boot, the second in a
    // rebuild.
    let script = crashing("Pool", |call| call <= 2, Duration::ZERO);
    let script = script.on("Dogged", Start, |hook| async move {
        anyhow::ensure!(hook.script.count("start Pool") == 3, "the pool is dead");
        Ok(())
    });
    let app = script.kernel(schedule, &["Dogged"]).boot().await.unwrap();
    assert!(script.elapsed() < secs(10) && app.handle().health().is_ready());
    app.shutdown().await.unwrap();
}

async fn a_rebuild_that_retries_without_end_lets_the_others_go_first(schedule: Schedule) {
    let script = crashing("Uplink", |call| call == 1, secs(600));
    let script = script.on("Pool", Start, |hook| async move {
        if hook.script.count("start Pool") == 1 {
            hook.spawner().spawn("work", Break::Error.after(2));
        }
        Ok(())
    });
    let app = script.kernel(schedule, &["Uplink", "Pool", "Lone"]).boot().await.unwrap();
    let handle = app.handle();
    sleep(secs(10)).await;
    assert!(handle.health().is_ready() && generation(&handle, "Pool") == 2);

    sleep(secs(90)).await;
    handle.stop_named("Lone").await.unwrap();
    assert!(script.elapsed() <= secs(110), "{:?}", script.elapsed());
    sleep(secs(600)).await;
    assert_eq!(state(&handle, "Uplink"), Running);
    app.shutdown().await.unwrap();
}

async fn one_that_passes_its_limit_on_the_way_down_comes_back_with_its_dependency(
    schedule: Schedule,
) {
    let script = crashing("Flimsy", |call| call == 1, Duration::ZERO).takes("Portal", Stop, 4);
    let kernel = script.kernel(schedule, &["Flimsy", "Portal"]).policy(FailurePolicy::Degrade);
    let app = kernel.boot().await.unwrap();
    app.handle().restart_named("Pool").await.unwrap();
    assert_eq!(state(&app.handle(), "Flimsy"), Running);
}

/// `dying` fails during the first constructor of `name`, which then fails too.
fn dying_under(name: &'static str, dying: &'static str) -> Script {
    crashing(dying, |call| call == 1, Duration::ZERO).on(name, Start, move |hook| async move {
        let is_first = hook.script.count(&format!("start {name}")) == 1;
        if is_first { Break::Error.after(2).await } else { Ok(()) }
    })
}

async fn a_mandatory_one_that_cannot_start_on_a_rebuilt_dependency_fails_the_boot(
    schedule: Schedule,
) {
    for name in ["Repo", "Portal", "Dogged"] {
        let script = dying_under("Repo", "Pool").on(name, Start, |_| Break::Error.after(2));
        let boot = timeout(secs(600), script.kernel(schedule, &[name]).boot());
        let error = boot.await.expect("the boot never ended").unwrap_err();
        assert_eq!(failures(&error), [(name, Start, Break::Error)]);
        assert_eq!(script.count(&format!("start {name}")) > 2, name == "Dogged");
    }
}

async fn a_collector_waits_for_a_mandatory_contributor_in_the_boot(schedule: Schedule) {
    let script = dying_under("Repo", "Pool");
    let app = script.kernel(schedule, &["Menu"]).boot().await.unwrap();
    assert_eq!(menu(&app).await.unwrap(), ["Feed", "Repo"]);
    assert_eq!(script.count("start Menu"), 1);
}

async fn a_collector_that_fails_on_a_dead_contributor_is_rebuilt_before_the_boot_ends(
    schedule: Schedule,
) {
    let script = dying_under("Menu", "Feed").takes("Feed", Stop, 1);
    let app = script.kernel(schedule, &["Menu"]).boot().await.unwrap();
    assert!(script.has("start Menu ok"));
    sleep(secs(5)).await;
    assert_eq!(menu(&app).await.unwrap(), ["Feed", "Repo"]);
    app.shutdown().await.unwrap();
}

#[derive(Clone)]
struct Plugin;

#[subsystem(phase = Services, optional, contributes = [Plugin])]
struct SwitchedOff;

impl Lifecycle for SwitchedOff {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.disable()
    }
}

struct Host;

#[subsystem(restart)]
impl Host {
    fn new(_: Collected<Plugin>) -> Self {
        Self
    }
}

#[tokio::test(start_paused = true)]
async fn a_collector_does_not_wait_for_a_mandatory_contributor_that_is_disabled() {
    let kernel = Kernel::service("host").select_named("SwitchedOff").select_named("Host");
    let app = kernel.boot().await.unwrap();
    assert!(!app.handle().health().subsystem("SwitchedOff").unwrap().is_optional());
    app.handle().restart::<Host>().await.unwrap();
}
