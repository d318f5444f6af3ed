//! What `run` gives back, and what dropping a kernel does.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use kernel::Stage::{Start, Stop, Task};
use kernel::{ErrorKind, Schedule};
use tokio::time::timeout;

use crate::script::{Break, Script, failures, secs};

under_every_schedule!(
    run_gives_the_value_of_its_job_after_the_shutdown,
    the_error_of_the_job_comes_with_those_of_the_shutdown,
    a_panic_of_the_job_is_resumed_after_the_shutdown,
    the_job_never_runs_after_a_failed_boot,
    a_request_drops_the_job_before_anything_stops,
    a_failed_task_ends_the_job,
    dropping_an_app_shuts_down_in_the_background,
    dropping_a_run_shuts_down_in_the_background,
    dropping_a_boot_rolls_back_in_the_background,
);

async fn run_gives_the_value_of_its_job_after_the_shutdown(schedule: Schedule) {
    let script = Script::new();
    let job = async {
        script.note("job");
        Ok(42)
    };
    assert_eq!(script.kernel(schedule, &["Second"]).run(job).await.unwrap(), 42);
    script.assert_order(&["start Second ok", "job", "stop Second", "stop First ok"]);
}

async fn the_error_of_the_job_comes_with_those_of_the_shutdown(schedule: Schedule) {
    let script = Script::new().breaks("Second", Stop, Break::Panic);
    let error = script.kernel(schedule, &["Second"]).run(Break::Error.now()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Run);
    assert_eq!(error.to_string(), "broken\n  - `Second` failed to stop: panicked: shattered");
    assert!(script.has("stop First ok"));
}

async fn a_panic_of_the_job_is_resumed_after_the_shutdown(schedule: Schedule) {
    let script = Script::new().takes("First", Stop, 1);
    let run = script.kernel(schedule, &["First"]).run(Break::Panic.now());
    let payload = AssertUnwindSafe(run).catch_unwind().await.unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"shattered"));
    assert!(script.has("stop First ok"));
}

async fn the_job_never_runs_after_a_failed_boot(schedule: Schedule) {
    let script = Script::new().breaks("First", Start, Break::Error);
    let job = async {
        script.note("job");
        Ok(())
    };
    let error = script.kernel(schedule, &["First"]).run(job).await.unwrap_err();
    assert_eq!(failures(&error), [("First", Start, Break::Error)]);
    assert!(!script.has("job"));
}

async fn a_request_drops_the_job_before_anything_stops(schedule: Schedule) {
    let script = Script::new();
    let kernel = script.kernel(schedule, &["First"]);
    let handle = kernel.handle();
    let job = async {
        let _note = script.note_on_drop("job dropped");
        handle.request_shutdown();
        Break::Hang.now().await
    };
    assert!(kernel.run(job).await.unwrap_err().is_interrupted());
    script.assert_order(&["job dropped", "stop First"]);
}

async fn a_failed_task_ends_the_job(schedule: Schedule) {
    let script = Script::new().spawns("First", |_| Break::Error.after(1));
    let error = script.kernel(schedule, &["First"]).run(Break::Hang.now()).await.unwrap_err();
    assert!(!error.is_interrupted());
    assert_eq!(failures(&error), [("First", Task, Break::Error)]);
}

async fn dropping_an_app_shuts_down_in_the_background(schedule: Schedule) {
    let script = Script::new();
    let app = script.kernel(schedule, &["Second"]).boot().await.unwrap();
    let handle = app.handle();
    drop(app);
    timeout(secs(1), handle.wait()).await.unwrap().unwrap();
    assert_eq!(script.teardown(), ["stop Second", "stop First"]);
}

async fn dropping_a_run_shuts_down_in_the_background(schedule: Schedule) {
    let script = Script::new();
    let kernel = script.kernel(schedule, &["Second"]);
    let handle = kernel.handle();
    timeout(secs(1), kernel.run(Break::Hang.now())).await.unwrap_err();
    timeout(secs(1), handle.wait()).await.unwrap().unwrap();
    assert_eq!(script.teardown(), ["stop Second", "stop First"]);
}

async fn dropping_a_boot_rolls_back_in_the_background(schedule: Schedule) {
    let script = Script::new().breaks("Second", Start, Break::Hang);
    let kernel = script.kernel(schedule, &["Second"]);
    let handle = kernel.handle();
    timeout(secs(1), kernel.boot()).await.unwrap_err();
    assert!(timeout(secs(1), handle.wait()).await.unwrap().unwrap_err().is_interrupted());
    assert_eq!(script.teardown(), ["discard Second", "stop First"]);
}

#[test]
fn a_runtime_that_ends_beneath_a_kernel_leaves_no_waiter_hanging() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let script = Script::new().spawns("First", |_| Break::Hang.now());
    let app = runtime().block_on(script.kernel(Schedule::Rounds, &["First"]).boot()).unwrap();
    let error = runtime().block_on(app.shutdown()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Platform);
}
