//! A shutdown request that comes before the boot is complete.

use kernel::Stage::{Discard, Initialize, Start, Stop};
use kernel::{Builder, Schedule};
use tokio::time::sleep;

use crate::script::{Break, Script, failures, secs};

/// Boots, with a request after a second, and expects an interruption that is no failure.
async fn interrupt(kernel: Builder) {
    let handle = kernel.handle();
    let request = async {
        sleep(secs(1)).await;
        handle.request_shutdown();
    };
    let (booted, ()) = tokio::join!(kernel.boot(), request);
    let error = booted.unwrap_err();
    assert!(error.is_interrupted() && error.failures().is_empty(), "{error}");
    assert!(handle.tasks().is_empty());
}

under_every_schedule!(
    a_request_before_the_boot_runs_no_hook,
    a_request_cancels_an_initialize,
    a_request_cancels_a_start_whose_value_is_then_discarded,
    a_request_cancels_every_start_in_flight,
    a_start_that_requests_and_returns_is_stopped,
    a_start_that_requests_and_waits_for_the_end_is_cancelled,
    a_failure_in_the_rollback_is_not_hidden_by_the_request,
    an_interrupted_boot_skips_the_drain_delay,
);

async fn a_request_before_the_boot_runs_no_hook(schedule: Schedule) {
    let script = Script::new();
    let kernel = script.kernel(schedule, &["Third"]);
    kernel.handle().request_shutdown();
    assert!(kernel.boot().await.unwrap_err().is_interrupted());
    assert!(script.lines().is_empty());
}

async fn a_request_cancels_an_initialize(schedule: Schedule) {
    let script = Script::new().breaks("Second", Initialize, Break::Hang);
    interrupt(script.kernel(schedule, &["Third"])).await;
    assert_eq!(script.ran(Initialize), ["First", "Second"]);
    assert_eq!(script.teardown(), ["discard First"]);
    assert_eq!(script.elapsed(), secs(1));
}

async fn a_request_cancels_a_start_whose_value_is_then_discarded(schedule: Schedule) {
    let script = Script::new().breaks("Second", Start, Break::Hang);
    interrupt(script.kernel(schedule, &["Third"])).await;
    assert_eq!(script.teardown(), ["discard Third", "discard Second", "stop First"]);
    assert_eq!(script.elapsed(), secs(1));
}

async fn a_request_cancels_every_start_in_flight(schedule: Schedule) {
    let script = Script::new().takes("Left", Start, 5).takes("Right", Start, 5);
    interrupt(script.kernel(schedule, &["Base", "Join"])).await;
    assert_eq!(script.ran_in_any_order(Discard), ["Join", "Left", "Right"]);
    assert_eq!(script.ran(Stop), ["Base"]);
    assert_eq!(script.elapsed(), secs(1));
}

async fn a_start_that_requests_and_returns_is_stopped(schedule: Schedule) {
    let script = Script::new().on("Second", Start, |hook| async move {
        hook.handle.request_shutdown();
        Ok(())
    });
    let error = script.kernel(schedule, &["Third"]).boot().await.unwrap_err();
    assert!(error.is_interrupted(), "{error}");
    assert_eq!(script.teardown(), ["discard Third", "stop Second", "stop First"]);
}

async fn a_start_that_requests_and_waits_for_the_end_is_cancelled(schedule: Schedule) {
    let script = Script::new().on("Second", Start, |hook| async move {
        hook.handle.request_shutdown();
        Ok(hook.handle.wait().await?)
    });
    let error = script.kernel(schedule, &["Second"]).boot().await.unwrap_err();
    assert!(error.is_interrupted(), "{error}");
    assert_eq!(script.teardown(), ["discard Second", "stop First"]);
    assert_eq!(script.elapsed(), secs(0));
}

async fn a_failure_in_the_rollback_is_not_hidden_by_the_request(schedule: Schedule) {
    let script = Script::new().breaks("First", Stop, Break::Error);
    let script = script.on("Second", Start, |hook| async move {
        hook.handle.request_shutdown();
        Break::Hang.now().await
    });
    let error = script.kernel(schedule, &["Second"]).boot().await.unwrap_err();
    assert!(!error.is_interrupted());
    assert_eq!(failures(&error), [("First", Stop, Break::Error)]);
}

async fn an_interrupted_boot_skips_the_drain_delay(schedule: Schedule) {
    let script = Script::new().breaks("Second", Start, Break::Hang);
    interrupt(script.kernel(schedule, &["Second"]).drain_delay(secs(5))).await;
    assert_eq!(script.time_of("stop First"), secs(1));
}
