//! Tasks that are restarted when they fail.

use std::time::Duration;

use kernel::Stage::{Start, Task};
use kernel::event::EventKind;
use kernel::health::SubsystemState;
use kernel::{FailurePolicy, Handle, Restart, Schedule};
use tokio::time::sleep;

use crate::script::{Break, Script, failures, secs};

/// `name` supervises `attempt`, which is told how many attempts came before it.
fn supervising<F>(name: &'static str, restart: Restart, attempt: fn(u32) -> F) -> Script
where
    F: Future<Output = kernel::Result<()>> + Send + 'static,
{
    Script::new().on(name, Start, move |hook| async move {
        let mut attempts = 0..;
        hook.spawner().spawn_supervised("poll", restart, move || {
            hook.script.note("attempt");
            attempt(attempts.next().unwrap())
        });
        Ok(())
    })
}

fn attempts(script: &Script) -> usize {
    script.lines().iter().filter(|line| *line == "attempt").count()
}

fn delays(handle: &Handle) -> Vec<Duration> {
    let delay = |kind: &EventKind| match kind {
        EventKind::TaskRestarting { delay, .. } => Some(*delay),
        _ => None,
    };
    handle.events().iter().filter_map(|event| delay(event.kind())).collect()
}

under_every_schedule!(
    errors_and_panics_are_restarted_until_the_task_succeeds,
    the_backoff_doubles_to_its_cap_with_jitter_and_then_the_limit_is_fatal,
    past_the_limit_an_optional_subsystem_is_degraded,
    restarts_age_out_of_the_limit,
    a_shutdown_interrupts_a_backoff,
);

async fn errors_and_panics_are_restarted_until_the_task_succeeds(schedule: Schedule) {
    let script = supervising("First", Restart::new(), |before| async move {
        match before {
            0 => Break::Error.now().await,
            1 => Break::Panic.now().await,
            _ => Ok(()),
        }
    });
    let app = script.kernel(schedule, &["First"]).boot().await.unwrap();
    sleep(secs(60)).await;
    assert_eq!(attempts(&script), 3);
    let health = app.handle().health();
    assert!(health.is_ready());
    assert_eq!(health.subsystem("First").unwrap().restarts(), 2);
    app.shutdown().await.unwrap();
}

async fn the_backoff_doubles_to_its_cap_with_jitter_and_then_the_limit_is_fatal(
    schedule: Schedule,
) {
    let restart = Restart::new().backoff(secs(1), secs(8)).limit(6, secs(600));
    let script = supervising("First", restart, |_| Break::Error.now());
    let app = script.kernel(schedule, &["First"]).boot().await.unwrap();
    assert_eq!(failures(&app.wait().await.unwrap_err()), [("First", Task, Break::Error)]);
    assert_eq!(attempts(&script), 7);

    let delays = delays(&app.handle());
    assert_eq!(delays.len(), 6);
    for (delay, full) in delays.iter().zip([1, 2, 4, 8, 8, 8].map(secs)) {
        assert!((full / 2..=full).contains(delay), "{delays:?}");
    }
    assert!(delays[3] != delays[4] || delays[4] != delays[5], "no jitter in {delays:?}");
    assert!(script.elapsed() >= delays.iter().sum());
}

async fn past_the_limit_an_optional_subsystem_is_degraded(schedule: Schedule) {
    let script = supervising("Index", Restart::new().limit(1, secs(60)), |_| Break::Panic.now());
    let kernel = script.kernel(schedule, &["Api"]).policy(FailurePolicy::Degrade);
    let app = kernel.boot().await.unwrap();
    sleep(secs(120)).await;
    assert_eq!(attempts(&script), 2);
    let health = app.handle().health();
    assert_eq!(health.subsystem("Index").unwrap().state(), SubsystemState::Degraded);
    app.shutdown().await.unwrap();
}

async fn restarts_age_out_of_the_limit(schedule: Schedule) {
    let script =
        supervising("First", Restart::new().limit(1, secs(10)), |_| Break::Error.after(11));
    let app = script.kernel(schedule, &["First"]).boot().await.unwrap();
    sleep(secs(60)).await;
    assert_eq!(attempts(&script), 6);
    app.shutdown().await.unwrap();
}

async fn a_shutdown_interrupts_a_backoff(schedule: Schedule) {
    let restart = Restart::new().backoff(secs(4), secs(4));
    let script = supervising("First", restart, |_| Break::Error.now());
    let app = script.kernel(schedule, &["First"]).boot().await.unwrap();
    sleep(secs(1)).await;
    app.shutdown().await.unwrap();
    assert_eq!((attempts(&script), script.elapsed()), (1, secs(1)));
}
