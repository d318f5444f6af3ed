//! Tasks that repeat, restart gracefully, outlive their `stop` or run elsewhere.

use kernel::Stage::{Drain, Start, Stop, Task};
use kernel::health::SubsystemState::{Degraded, Running};
use kernel::{App, Context, Restart, Schedule, Spawner};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::built::state;
use crate::script::{Break, Script, failures, secs};

async fn boot(script: Script, spawn: impl Fn(Spawner) + Send + Sync + 'static) -> (Script, App) {
    let script = script.on("First", Start, move |hook| {
        spawn(hook.spawner());
        async { Ok(()) }
    });
    let app = script.kernel(Schedule::Rounds, &["First"]).boot().await.unwrap();
    (script, app)
}

/// Notes when it began, and returns how many runs have.
fn note_run() -> usize {
    let script = Script::current();
    script.note(format!("run at {}", script.elapsed().as_secs()));
    runs(&script).len()
}

fn runs(script: &Script) -> Vec<u64> {
    script.lines().iter().filter_map(|line| line.strip_prefix("run at ")?.parse().ok()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_periodic_task_runs_at_once_and_skips_the_ticks_that_it_misses() {
    let (script, app) = boot(Script::new(), |spawner| {
        spawner.task("sweep").every(secs(10)).spawn(|| async {
            sleep(secs(if note_run() == 2 { 25 } else { 3 })).await;
            Script::current().note("swept");
            Ok(())
        });
    })
    .await;
    sleep(secs(51)).await;
    app.shutdown().await.unwrap();
    assert_eq!(runs(&script), [0, 10, 40, 50]);
    // The run in flight was awaited.
    assert_eq!((script.count("swept"), script.time_of("stop First")), (4, secs(53)));
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_shows_in_health_until_one_succeeds() {
    let (_, app) = boot(Script::new(), |spawner| {
        spawner.task("sweep").every(secs(10)).spawn(|| async {
            match note_run() {
                1 => Break::Error.now().await,
                2 => Break::Panic.now().await,
                _ => Ok(()),
            }
        });
    })
    .await;
    let handle = app.handle();
    let cause = || handle.health().subsystem("First").unwrap().cause().map(str::to_owned);
    sleep(secs(5)).await;
    assert_eq!(cause().unwrap(), "task `sweep` fails: broken");
    assert!(state(&handle, "First") == Degraded && handle.health().is_ready());
    sleep(secs(10)).await;
    assert_eq!(cause().unwrap(), "task `sweep` fails: panicked: shattered");
    sleep(secs(10)).await;
    assert_eq!((state(&handle, "First"), cause()), (Running, None));
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_periodic_run_that_hangs_misses_the_graceful_deadline() {
    let spawn = |spawner: Spawner| spawner.task("sweep").every(secs(1)).spawn(|| Break::Hang.now());
    let (script, app) = boot(Script::new(), spawn).await;
    assert_eq!(failures(&app.shutdown().await.unwrap_err()), [("First", Drain, Break::Hang)]);
    assert_eq!(script.elapsed(), secs(10));
}

#[tokio::test(start_paused = true)]
async fn a_periodic_task_with_restart_repeats_a_failed_run_before_the_next_tick() {
    let (script, _app) = boot(Script::new(), |spawner| {
        let task = spawner.task("sweep").restart(Restart::new()).every(secs(10));
        task.spawn(|| async { if note_run() == 1 { Break::Error.now().await } else { Ok(()) } });
    })
    .await;
    sleep(secs(15)).await;
    assert_eq!(runs(&script), [0, 0, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_never_gives_up_is_degraded_meanwhile_and_still_stops_gracefully() {
    let (script, app) = boot(Script::new(), |spawner| {
        spawner.task("deliver").restart(Restart::forever()).spawn_graceful(|stopping| async move {
            anyhow::ensure!(note_run() > 100, "refused");
            stopping.requested().await;
            Break::Error.after(2).await
        });
    })
    .await;
    sleep(secs(100)).await;
    assert_eq!(state(&app.handle(), "First"), Degraded);
    sleep(secs(900)).await;
    assert_eq!((state(&app.handle(), "First"), runs(&script).len()), (Running, 101));
    // What fails while it winds up may be lost work.
    assert_eq!(failures(&app.shutdown().await.unwrap_err()), [("First", Task, Break::Error)]);
    assert_eq!(script.time_of("stop First"), secs(1002));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_outlives_stop_serves_it_and_ends_before_the_next_subsystem() {
    for name in ["Second", "Lookup"] {
        let (requests, received) = mpsc::channel::<oneshot::Sender<()>>(1);
        let received = std::sync::Mutex::new(Some(received));
        let script = Script::new().on(name, Start, move |hook| {
            let mut received = received.lock().unwrap().take().unwrap();
            let held = hook.script.note_on_drop("driver gone");
            hook.spawner().task("driver").outlives_stop().spawn(async move {
                let _held = held;
                received.recv().await.unwrap().send(()).unwrap();
                Break::Hang.now().await
            });
            async { Ok(()) }
        });
        let script = script.on(name, Stop, move |_| {
            let (requests, (request, answer)) = (requests.clone(), oneshot::channel());
            async move {
                requests.send(request).await?;
                Ok(answer.await?)
            }
        });
        script.kernel(Schedule::Rounds, &[name, "Base"]).run(async { Ok(()) }).await.unwrap();
        script.assert_order(&[&format!("stop {name} ok"), "driver gone", "stop Base"]);
    }
}

#[tokio::test]
async fn a_task_on_another_runtime_has_its_contexts_and_fails_if_that_runtime_ends() {
    let mut other = tokio::runtime::Builder::new_multi_thread();
    let other = other.worker_threads(1).thread_name("other").build().unwrap();
    let (runtime, (seen, mut sights)) = (other.handle().clone(), mpsc::unbounded_channel());
    let (_, app) = boot(Script::new(), move |spawner| {
        let seen = seen.clone();
        spawner.task("crunch").on(runtime.clone()).spawn(async move {
            let thread = std::thread::current().name().map(str::to_owned);
            seen.send((thread, Script::try_current().is_ok()))?;
            Break::Hang.now().await
        });
    })
    .await;
    assert_eq!(sights.recv().await.unwrap(), (Some("other".to_owned()), true));
    other.shutdown_background();
    assert_eq!(
        app.wait().await.unwrap_err().to_string(),
        "`First` failed in task `crunch`: the runtime that it was spawned on has shut down"
    );
}

#[tokio::test]
async fn a_spawner_works_from_a_thread_outside_the_runtime() {
    let (sender, mut spawners) = mpsc::unbounded_channel();
    let (_, app) = boot(Script::new(), move |spawner| sender.send(spawner).unwrap()).await;
    let spawner = spawners.recv().await.unwrap();
    let spawn = move || spawner.task("late").outlives_stop().spawn(Break::Error.now());
    std::thread::spawn(spawn).join().unwrap();
    assert_eq!(failures(&app.wait().await.unwrap_err()), [("First", Task, Break::Error)]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_keeps_failing_within_its_limit_is_degraded_throughout() {
    let slow_backoff = Restart::new().backoff(secs(200), secs(200));
    for (restart, lasts) in [(Restart::new(), 15), (slow_backoff, 0)] {
        let (_, app) = boot(Script::new(), move |spawner| {
            spawner.task("follow").restart(restart).spawn(move || Break::Error.after(lasts));
        })
        .await;
        sleep(secs(16)).await;
        for _ in 0..600 {
            assert_eq!(state(&app.handle(), "First"), Degraded);
            sleep(secs(1)).await;
        }
        app.shutdown().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_far_past_its_period_is_degraded_until_it_ends() {
    let (_, app) = boot(Script::new(), |spawner| {
        spawner.task("sweep").every(secs(1)).spawn(|| async {
            sleep(secs(if note_run() == 1 { 3600 } else { 0 })).await;
            Ok(())
        });
    })
    .await;
    let handle = app.handle();
    sleep(secs(9)).await;
    assert_eq!(state(&handle, "First"), Running);
    sleep(secs(3500)).await;
    let first = handle.health().subsystem("First").unwrap().clone();
    let cause = "task `sweep` fails: a run has not ended after 10s";
    assert_eq!((first.state(), first.cause()), (Degraded, Some(cause)));
    sleep(secs(100)).await;
    assert_eq!(state(&handle, "First"), Running);
}

#[tokio::test(start_paused = true)]
async fn background_work_keeps_the_callers_contexts_fails_nothing_and_is_awaited() {
    struct User(&'static str);
    impl Context for User {}

    let (sender, mut spawners) = mpsc::unbounded_channel();
    let (script, app) = boot(Script::new(), move |spawner| sender.send(spawner).unwrap()).await;
    let (spawner, notes) = (spawners.recv().await.unwrap(), script.clone());
    let request = async {
        spawner.background("fails", Break::Error.now());
        spawner.background("panics", Break::Panic.now());
        spawner.background("mail", async move {
            sleep(secs(5)).await;
            notes.note(format!("mailed {}", User::current().0));
            Ok(())
        });
    };
    User("ada").bind(request).await;
    sleep(secs(1)).await;
    assert_eq!(state(&app.handle(), "First"), Running);
    app.shutdown().await.unwrap();
    script.assert_order(&["mailed ada", "stop First"]);
}
