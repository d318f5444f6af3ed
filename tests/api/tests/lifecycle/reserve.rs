//! Subsystems that hang cannot use up the time of those that stop after them.

use std::any::TypeId;
use std::time::Duration;

use kernel::__private::{Descriptor, NodeRef, SubsystemHooks};
use kernel::Stage::{Start as Starting, Stop as Stopping};
use kernel::prelude::*;
use kernel::{Declared, Node, Phase, Subsystem};
use tokio::time::sleep;

use crate::script::{Break, Script, failures, secs};

const FLUSH: Duration = Duration::from_millis(300);

under_every_schedule!(
    storage_flushes_after_a_drain_delay_and_two_hung_stops,
    storage_flushes_however_many_hang_before_it,
    a_drain_that_hangs_leaves_time_for_its_own_stop,
    a_drain_delay_leaves_time_to_stop,
);

fn flushing(name: &'static str) -> Script {
    Script::new().on(name, Stopping, |_| async {
        sleep(FLUSH).await;
        Ok(())
    })
}

async fn storage_flushes_after_a_drain_delay_and_two_hung_stops(schedule: Schedule) {
    let script = flushing("First").breaks("Second", Stopping, Break::Hang);
    let script = script.breaks("Third", Stopping, Break::Hang);
    let app = script.kernel(schedule, &["Third"]).drain_delay(secs(5)).boot().await.unwrap();
    let error = app.shutdown().await.unwrap_err();
    assert_eq!(failures(&error), ["Third", "Second"].map(|name| (name, Stopping, Break::Hang)));
    assert!(script.time_of("stop First ok") <= secs(25));
}

/// A link of a chain that is made at run time.
struct Link(Script);

impl Declared for Link {
    type Context = ();
}

impl Subsystem for Link {
    fn provide(&self) {}
}

impl Lifecycle for Link {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self(Script::with(Script::clone)))
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        if cx.name().starts_with("hung") {
            cx.spawn_graceful("deaf", |_| Break::Hang.now());
        }
        Ok(())
    }

    async fn stop(self, cx: &Stop<Self>) -> kernel::Result<()> {
        if cx.name().starts_with("hung") {
            return Break::Hang.now().await;
        }
        sleep(FLUSH).await;
        self.0.note(cx.name());
        Ok(())
    }
}

/// Each depends on the one before.
fn chain(names: impl Iterator<Item = String>) -> Vec<&'static Descriptor> {
    static HOOKS: SubsystemHooks = SubsystemHooks::of::<Link>();
    let mut previous = Script::DESCRIPTOR;
    let link = |name: String| {
        previous = NodeRef::new(Box::leak(Box::new(Descriptor {
            name: name.leak(),
            phase: Phase::Services,
            depends_on: vec![previous].leak(),
            context: TypeId::of::<()>,
            hooks: || &HOOKS,
            ..Descriptor::BLANK
        })));
        previous.get()
    };
    names.map(link).collect()
}

async fn storage_flushes_however_many_hang_before_it(schedule: Schedule) {
    for (hung, total) in [(1, 25), (3, 25), (12, 25), (60, 25), (1000, 25), (4, 2), (60, 2)] {
        let innocent = |place| place == 0 || place == hung / 2 + 1;
        let name = |place| format!("{} {place}", if innocent(place) { "sound" } else { "hung" });
        let script = Script::new();
        let kernel = script.kernel(schedule, &[]).__catalogue(chain((0..hung + 2).map(name)));
        let app = kernel.shutdown_timeout(secs(total)).boot().await.unwrap();
        let error = app.shutdown().await.unwrap_err();
        assert_eq!(script.lines().len(), 2, "{hung} hung in {total} s: {:?}", script.lines());
        assert!(error.failures().iter().all(|failure| failure.subsystem().starts_with("hung")));
        assert!(script.elapsed() <= secs(total) && app.handle().tasks().is_empty());
    }
}

async fn a_drain_that_hangs_leaves_time_for_its_own_stop(schedule: Schedule) {
    let script = flushing("First").on("First", Starting, |hook| async move {
        hook.spawner().spawn_graceful("deaf", |_| Break::Hang.now());
        Ok(())
    });
    let app = script.kernel(schedule, &["First"]).stop_timeout(secs(60)).boot().await.unwrap();
    let error = app.shutdown().await.unwrap_err();
    assert_eq!(failures(&error), [("First", kernel::Stage::Drain, Break::Hang)]);
    assert!(script.time_of("stop First ok") <= secs(25));
}

async fn a_drain_delay_leaves_time_to_stop(schedule: Schedule) {
    let script = flushing("First");
    let app = script.kernel(schedule, &["First"]).drain_delay(secs(60)).boot().await.unwrap();
    app.shutdown().await.unwrap();
    assert_eq!(script.elapsed(), Duration::from_millis(24_500) + FLUSH);
}
