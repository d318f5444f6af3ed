//! The deadline of each hook, and that of the whole shutdown.

use std::time::Duration;

use kernel::Stage::{self, Discard, Initialize, Start as Starting, Stop as Stopping};
use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{Builder, Cause};

use crate::script::{Break, Script, failures, scripted, secs};

scripted! {
    #[subsystem(
        phase = Services,
        depends_on = [Script],
        init_timeout = "1s",
        start_timeout = "2s",
        stop_timeout = "3s"
    )]
    Hasty;
}

/// How long a hang of `name` lasts in `initialize`, `start` and `stop`.
async fn deadlines(
    schedule: Schedule,
    name: &'static str,
    set: fn(Builder) -> Builder,
) -> Vec<u64> {
    let mut seconds = Vec::new();
    for stage in [Initialize, Starting, Stopping] {
        let script = Script::new().breaks(name, stage, Break::Hang);
        let error = set(script.kernel(schedule, &[name])).run(async { Ok(()) }).await.unwrap_err();
        let cause = error.failures()[0].cause();
        assert!(matches!(cause, Cause::Timeout(limit) if *limit == script.elapsed()), "{error}");
        seconds.push(script.elapsed().as_secs());
    }
    seconds
}

fn custom(builder: Builder) -> Builder {
    builder.init_timeout(secs(4)).start_timeout(secs(5)).stop_timeout(secs(6))
}

under_every_schedule!(
    the_attribute_overrides_the_builder_which_overrides_the_defaults,
    the_longest_duration_means_no_deadline,
    the_whole_shutdown_ends_after_25_seconds,
    the_deadline_of_the_shutdown_also_bounds_a_removal_under_way,
    a_slow_hook_is_named_every_five_seconds,
);
under_every_schedule!(on threads: a_hook_that_blocks_past_its_deadline_has_timed_out);

async fn the_attribute_overrides_the_builder_which_overrides_the_defaults(schedule: Schedule) {
    assert_eq!(deadlines(schedule, "First", |builder| builder).await, [90, 90, 10]);
    assert_eq!(deadlines(schedule, "First", custom).await, [4, 5, 6]);
    assert_eq!(deadlines(schedule, "Hasty", custom).await, [1, 2, 3]);
}

async fn the_longest_duration_means_no_deadline(schedule: Schedule) {
    let script = Script::new().takes("First", Starting, 100).takes("First", Stopping, 100);
    let kernel = script.kernel(schedule, &["First"]);
    let kernel = kernel.init_timeout(Duration::MAX).start_timeout(Duration::MAX);
    let kernel = kernel.stop_timeout(Duration::MAX).shutdown_timeout(Duration::MAX);
    kernel.run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.time_of("stop First ok"), secs(200));
}

async fn the_whole_shutdown_ends_after_25_seconds(schedule: Schedule) {
    let hang = |script: Script, name| script.breaks(name, Stopping, Break::Hang);
    let script = ["First", "Second", "Third"].into_iter().fold(Script::new(), hang);
    let app = script.kernel(schedule, &["Base", "Third"]).boot().await.unwrap();
    let error = app.shutdown().await.unwrap_err();
    // The rest was kept back for `Base`, which did not need it.
    assert_eq!(script.elapsed(), Duration::from_millis(24_500));
    assert!(script.has("stop Base ok"));
    let late = ["Third", "Second", "First"].map(|name| (name, Stopping, Break::Hang));
    assert_eq!(failures(&error), late);
    assert!(app.handle().tasks().is_empty());
}

async fn the_deadline_of_the_shutdown_also_bounds_a_removal_under_way(schedule: Schedule) {
    let script = Script::new().breaks("Index", Starting, Break::Error);
    let script = script.on("Index", Discard, |hook| async move {
        hook.handle.request_shutdown();
        Break::Hang.now().await
    });
    let kernel = script.kernel(schedule, &["Api"]).policy(FailurePolicy::Degrade);
    kernel.stop_timeout(secs(60)).shutdown_timeout(secs(5)).boot().await.unwrap_err();
    assert_eq!(script.elapsed(), Duration::from_millis(4500));
}

async fn a_slow_hook_is_named_every_five_seconds(schedule: Schedule) {
    let script = Script::new().takes("Second", Starting, 12);
    let app = script.kernel(schedule, &["Second"]).boot().await.unwrap();
    let notices = app.handle().events().into_iter().filter_map(|event| match *event.kind() {
        EventKind::HookSlow { subsystem, stage, elapsed, .. } => Some((subsystem, stage, elapsed)),
        _ => None,
    });
    let expected = [5, 10].map(|seconds| ("Second", Starting, secs(seconds)));
    assert_eq!(notices.collect::<Vec<_>>(), expected);
}

async fn a_hook_that_blocks_past_its_deadline_has_timed_out(schedule: Schedule) {
    let script = Script::new().on("First", Starting, |_| async {
        std::thread::sleep(Duration::from_millis(60));
        Ok(())
    });
    let kernel = script.kernel(schedule, &["Second"]).start_timeout(Duration::from_millis(20));
    let error = kernel.boot().await.unwrap_err();
    assert_eq!(failures(&error), [("First", Starting, Break::Hang)]);
    assert_eq!(script.teardown(), ["discard Second", "discard First"]);
}

/// No timer can fire here, since the only thread is held and the clock does not move.
#[tokio::test(start_paused = true)]
async fn a_hook_that_blocks_the_only_thread_has_timed_out_too() {
    let script = Script::new().on("First", Initialize, |_| async {
        std::thread::sleep(Duration::from_millis(30));
        Ok(())
    });
    let kernel = script.kernel(Schedule::Rounds, &["First"]);
    let error = kernel.init_timeout(Duration::from_millis(10)).boot().await.unwrap_err();
    assert_eq!(failures(&error), [("First", Initialize, Break::Hang)]);
    assert_eq!(script.teardown(), ["discard First"]);
}
