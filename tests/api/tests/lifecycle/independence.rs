//! A failure takes effect at once, and its part of the graph recovers, whatever else is going on.

use std::sync::Arc;
use std::time::Duration;

use kernel::Stage::{Start, Stop};
use kernel::health::SubsystemState::{Running, Starting};
use kernel::prelude::*;
use kernel::{Restart, Stopping, Wanted};
use tokio::time::sleep;

use crate::built::{Pool, Portal, generation, state};
use crate::script::{Break, Script, secs};

under_every_schedule!(
    a_hung_rebuild_delays_no_other_recovery,
    a_failure_in_a_slow_boot_is_recovered_from_before_the_boot_goes_on,
    nobody_uses_a_dead_value_while_a_dependent_is_slow_to_stop,
    a_constructor_is_dropped_when_what_it_needs_fails,
);

/// `name` fails after this many seconds in its first generation, and takes `rebuild` to come back.
fn failing_once(script: Script, name: &'static str, after: u64, rebuild: Duration) -> Script {
    script.on(name, Start, move |hook| async move {
        if hook.script.count(&format!("start {name}")) > 1 {
            sleep(rebuild).await;
            hook.script.note(format!("{name} is back"));
        } else {
            hook.spawner().spawn("work", Break::Error.after(after));
        }
        Ok(())
    })
}

async fn a_hung_rebuild_delays_no_other_recovery(schedule: Schedule) {
    let script = failing_once(Script::new(), "Feed", 1, secs(3600));
    let script = failing_once(script, "Pool", 10, Duration::ZERO);
    let app = script.kernel(schedule, &["Feed", "Portal"]).boot().await.unwrap();
    sleep(Duration::from_millis(10_101)).await;
    assert_eq!([state(&app.handle(), "Feed"), state(&app.handle(), "Portal")], [Starting, Running]);
    assert!(app.handle().health().is_ready() && generation(&app.handle(), "Portal") == 2);
}

async fn a_failure_in_a_slow_boot_is_recovered_from_before_the_boot_goes_on(schedule: Schedule) {
    let script = failing_once(Script::new(), "Pool", 1, Duration::ZERO).takes("Table", Start, 60);
    let app = script.kernel(schedule, &["Table", "Portal"]).boot().await.unwrap();
    assert!(script.time_of("Pool is back") < secs(2));
    assert_eq!(
        (script.time_of("start Portal"), generation(&app.handle(), "Portal")),
        (secs(60), 1)
    );
}

#[subsystem(on_demand)]
struct Onlooker(#[inject] Wanted<Pool>);

struct Poller(Arc<Script>);

#[subsystem(restart, on_demand)]
impl Poller {
    fn new(script: Arc<Script>, _: &Pool) -> Self {
        Self(script)
    }

    #[every("300ms")]
    async fn poll(&self) {
        self.0.note("poll");
    }
}

#[subsystem(restart, on_demand, phase = Runtime, stop = linger)]
fn lingering(_: &Poller, _: &Portal) -> Lingering {
    Lingering
}

struct Lingering;

async fn linger(_: &Lingering) {
    sleep(secs(8)).await;
}

async fn nobody_uses_a_dead_value_while_a_dependent_is_slow_to_stop(schedule: Schedule) {
    let script = failing_once(Script::new(), "Pool", 1, Duration::ZERO).takes("Portal", Stop, 1);
    let app = script.kernel(schedule, &["lingering", "Onlooker"]).boot().await.unwrap();
    let has_pool = || app.enter(async { Onlooker::current().0.get().is_some() });
    assert!(has_pool().await);
    sleep(Duration::from_millis(1001)).await;
    assert!(!has_pool().await && !script.has("stop Pool"));
    sleep(secs(7)).await;
    assert_eq!((script.count("poll"), has_pool().await), (4, false));
    sleep(secs(3)).await;
    assert!(has_pool().await && script.count("poll") > 4);
}

async fn a_constructor_is_dropped_when_what_it_needs_fails(schedule: Schedule) {
    let script = failing_once(Script::new(), "Pool", 1, Duration::ZERO).on(
        "Repo",
        Start,
        |hook| async move {
            if hook.script.count("start Repo") == 1 { Break::Hang.now().await } else { Ok(()) }
        },
    );
    let app = script.kernel(schedule, &["Repo"]).boot().await.unwrap();
    assert!(script.elapsed() < secs(2) && app.handle().health().is_ready());
}

struct Lease;

#[subsystem(restart = Restart::forever().backoff(secs(60), secs(60)), cancel_dependents, on_demand)]
impl Lease {
    fn new() -> Self {
        Self
    }

    #[task]
    async fn renew(&self) -> kernel::Result<()> {
        Break::Error.after(5).await
    }
}

#[kernel::every("1h", on_demand)]
async fn lead(_: &Lease, script: &Script) {
    let _leading = script.note_on_drop("run ended");
    sleep(secs(7)).await;
}

#[kernel::task(on_demand)]
async fn lead_too(_: &Lease, script: &Script, stopping: Stopping) {
    let _leading = script.note_on_drop("task ended");
    stopping.requested().await;
    sleep(secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_lease_cancels_the_work_of_its_dependents_even_in_a_shutdown() {
    for drain_delay in [None, Some(secs(20))] {
        let script = Script::new();
        let app = script
            .kernel(Schedule::Eager, &["lead", "lead_too"])
            .drain_delay(drain_delay.unwrap_or_default())
            .boot()
            .await
            .unwrap();
        if drain_delay.is_some() {
            app.handle().request_shutdown();
        }
        sleep(secs(10)).await;
        assert_eq!(["run ended", "task ended"].map(|line| script.time_of(line)), [secs(5); 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_given_up_waits_for_that_work() {
    let script = Script::new();
    let app = script.kernel(Schedule::Eager, &["lead_too"]).boot().await.unwrap();
    sleep(secs(1)).await;
    app.handle().stop::<Lease>().await.unwrap();
    assert_eq!(script.time_of("task ended"), secs(2));
}
