//! The states of a kernel and its subsystems, through every kind of life.

use std::time::Duration;

use kernel::health::{Health, KernelState, SubsystemState};
use kernel::prelude::*;
use kernel::{App, FailurePolicy, Restart};

use crate::fixture::{Log, StorageContext, api, health_when};

const SECOND: Duration = Duration::from_secs(1);

#[kernel::input]
struct Given(Trouble);

#[derive(Clone, Copy)]
enum Trouble {
    FailsToStart,
    Disables,
    TaskFails,
    CheckFails,
}

#[subsystem(phase = Services, optional, depends_on = [Given])]
struct Cache;

impl Lifecycle for Cache {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        match cx.of::<Given>().0 {
            Trouble::Disables => cx.disable(),
            _ => Ok(Self),
        }
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        match cx.of::<Given>().0 {
            Trouble::TaskFails => cx.spawn("evict", async {
                tokio::time::sleep(SECOND).await;
                anyhow::bail!("out of memory")
            }),
            Trouble::CheckFails => {
                cx.health_check("ping", SECOND, SECOND, || async { anyhow::bail!("no pong") });
            }
            _ => anyhow::bail!("no server"),
        }
        Ok(())
    }
}

#[subsystem(phase = Runtime, optional, depends_on = [Cache])]
struct Warmer;

impl Lifecycle for Warmer {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

async fn degrade(trouble: Trouble) -> App {
    let builder = api(&Log::default(), |_| {}).select::<Warmer>().input(Given(trouble));
    builder.policy(FailurePolicy::Degrade).boot().await.unwrap()
}

fn of<'a>(health: &'a Health, name: &str) -> (SubsystemState, &'a str) {
    let subsystem = health.subsystem(name).unwrap();
    (subsystem.state(), subsystem.cause().unwrap_or_default())
}

fn verdict(health: &Health) -> (KernelState, bool, bool) {
    (health.state(), health.is_live(), health.is_ready())
}

#[tokio::test(start_paused = true)]
async fn it_is_live_from_boot_to_drain_and_ready_only_in_between() {
    let builder = api(&Log::default(), |cx| {
        let health = cx.handle().health();
        assert_eq!(verdict(&health), (KernelState::Booting, true, false));
        assert_eq!(of(&health, "Storage").0, SubsystemState::Running);
        assert_eq!(of(&health, "Api").0, SubsystemState::Starting);
    });
    let app = builder.drain_delay(SECOND).boot().await.unwrap();
    let handle = app.handle();
    assert_eq!(verdict(&handle.health()), (KernelState::Running, true, true));

    handle.request_shutdown();
    let draining = health_when(&handle, |health| !health.is_ready()).await;
    assert_eq!(verdict(&draining), (KernelState::Draining, true, false));

    app.wait().await.unwrap();
    let health = handle.health();
    assert_eq!(verdict(&health), (KernelState::Stopped, false, false));
    let states: Vec<_> = health.subsystems().iter().map(|s| (s.name(), s.state())).collect();
    assert_eq!(states, [("Storage", SubsystemState::Stopped), ("Api", SubsystemState::Stopped)]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_kernel_is_neither_live_nor_ready_from_the_failure_on() {
    let builder = api(&Log::default(), |cx| {
        cx.spawn("pump", async {
            tokio::time::sleep(SECOND).await;
            anyhow::bail!("burst")
        });
    });
    let app = builder.drain_delay(SECOND).boot().await.unwrap();
    let at_once = health_when(&app.handle(), |health| !health.is_ready()).await;
    assert_eq!(of(&at_once, "Storage").0, SubsystemState::Running);
    app.wait().await.unwrap_err();

    let cause = "`Api` failed in task `pump`: burst";
    for health in [at_once, app.handle().health()] {
        assert_eq!(verdict(&health), (KernelState::Failed, false, false));
        assert_eq!(health.cause(), Some(cause));
        assert_eq!(of(&health, "Api"), (SubsystemState::Failed, cause));
    }
}

#[tokio::test]
async fn a_kernel_that_cannot_be_planned_has_failed() {
    let builder = Kernel::builder().select_named("Nothing");
    let handle = builder.handle();
    let error = builder.boot().await.unwrap_err();
    assert_eq!(verdict(&handle.health()), (KernelState::Failed, false, false));
    assert_eq!(handle.health().cause(), Some(&*error.to_string()));
}

#[tokio::test]
async fn a_failed_optional_subsystem_and_its_dependents_leave_it_ready_and_say_why() {
    let health = degrade(Trouble::FailsToStart).await.handle().health();
    assert!(health.is_ready());
    assert_eq!(
        of(&health, "Cache"),
        (SubsystemState::Failed, "`Cache` failed to start: no server")
    );
    assert_eq!(
        of(&health, "Warmer"),
        (SubsystemState::Skipped, "depends on `Cache`, which failed")
    );
}

#[tokio::test]
async fn a_disabled_subsystem_has_not_failed() {
    let health = degrade(Trouble::Disables).await.handle().health();
    assert!(health.is_ready());
    assert_eq!(of(&health, "Cache"), (SubsystemState::Disabled, ""));
    assert_eq!(of(&health, "Warmer").1, "depends on `Cache`, which is disabled");
}

#[tokio::test(start_paused = true)]
async fn a_degraded_or_unhealthy_optional_subsystem_leaves_it_ready_and_says_why() {
    for (trouble, state, cause) in [
        (
            Trouble::TaskFails,
            SubsystemState::Degraded,
            "`Cache` failed in task `evict`: out of memory",
        ),
        (Trouble::CheckFails, SubsystemState::Unhealthy, "no pong"),
    ] {
        let app = degrade(trouble).await;
        let health = health_when(&app.handle(), |health| !of(health, "Cache").1.is_empty()).await;
        assert!(health.is_ready());
        assert_eq!(of(&health, "Cache"), (state, cause));
        assert_eq!(of(&health, "Warmer").0, SubsystemState::Running);
    }
}

#[tokio::test(start_paused = true)]
async fn restarts_are_counted_with_their_last_cause() {
    let builder = api(&Log::default(), |cx| {
        let mut attempts = 0;
        cx.spawn_supervised("poll", Restart::new(), move || {
            attempts += 1;
            std::future::ready(if attempts > 2 {
                Ok(())
            } else {
                Err(anyhow::anyhow!("#{attempts}"))
            })
        });
    });
    let app = builder.boot().await.unwrap();
    let twice = |health: &Health| health.subsystem("Api").unwrap().restarts() == 2;
    let health = health_when(&app.handle(), twice).await;
    assert!(health.is_ready());
    assert_eq!(health.subsystem("Api").unwrap().last_restart(), Some("`poll`: #2"));
}

#[tokio::test]
async fn a_replaced_subsystem_is_marked_so() {
    let builder = api(&Log::default(), |_| {}).replace(StorageContext { log: Log::default() });
    let health = builder.boot().await.unwrap().handle().health();
    assert_eq!(of(&health, "Storage").0, SubsystemState::Replaced);
}
