//! The events as log lines, and the span of a subsystem.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernel::Stage::{Start, Stop};
use kernel::{FailurePolicy, Kernel, Restart, Schedule};
use tokio::time::sleep;

use crate::script::{Break, Script, secs};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn log_of(script: Script, root: &str) -> String {
    log_for(secs(1), script.kernel(Schedule::Rounds, &[root])).await
}

async fn log_for(time: Duration, kernel: kernel::Builder) -> String {
    // With a single subscriber, tracing caches "nobody listens" for a line that another test's
    // thread reaches first. A second one makes it ask each time.
    let _other = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(io::sink).finish());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(false);
    let _guard = tracing::subscriber::set_default(subscriber.without_time().finish());
    let kernel = kernel.policy(FailurePolicy::Degrade);
    if let Ok(app) = kernel.boot().await {
        sleep(time).await;
        let _ = app.shutdown().await;
    }
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn hooks_tasks_and_forks_log_in_the_span_of_their_own_subsystem() {
    let script = Script::new().spawns("First", |_| async {
        tracing::info!(target: "app", "from a task");
        kernel::scope(async |scope| {
            scope.fork(async {
                tracing::info!(target: "app", "from a fork");
                Ok(())
            });
            Ok(())
        })
        .await
    });
    let script = script.on("Second", Stop, |_| async {
        tracing::info!(target: "app", "from a hook");
        Ok(())
    });
    let log = log_of(script, "Second").await;
    let expected = [
        " INFO subsystem{name=First}: app: from a task",
        " INFO subsystem{name=First}: app: from a fork",
        " INFO subsystem{name=Second}: app: from a hook",
    ];
    assert_eq!(log.lines().filter(|line| line.contains("app:")).collect::<Vec<_>>(), expected);
}

#[track_caller]
fn assert_in_order(log: &str, lines: &[&str]) {
    let mut rest = log;
    for line in lines {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("no `{line}` in {log}")).1;
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_tells_of_rounds_slow_hooks_and_failures() {
    let log = log_of(Script::new().on("Join", Start, |_| Break::Error.after(6)), "Join").await;
    let expected = [
        "INFO kernel: Services round 1: Left, Right",
        "INFO kernel: started Left",
        "WARN kernel: waiting for `Join` to start",
        "ERROR kernel: `Join` failed to start: broken",
        "INFO kernel: discarded Join",
        "INFO kernel: stopped Left",
    ];
    assert_in_order(&log, &expected);
}

#[tokio::test(start_paused = true)]
async fn the_log_tells_a_cancelled_hook_from_a_failed_one() {
    let script = Script::new().breaks("Left", Start, Break::Hang);
    let log = log_of(script.breaks("Right", Start, Break::Error), "Join").await;
    assert_in_order(
        &log,
        &["`Right` failed", r#"INFO kernel: start was cancelled subsystem="Left""#],
    );
}

#[tokio::test(start_paused = true)]
async fn a_removal_warns_once_and_then_names_the_dependents() {
    let log = log_of(Script::new().breaks("Index", Start, Break::Error), "Warmer").await;
    let expected =
        ["WARN kernel: going on without Index\n", "INFO kernel: going on without Warmer: "];
    assert_in_order(&log, &expected);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_blocks_its_thread_is_warned_of() {
    let script = Script::new().on("First", Start, |_| async {
        std::thread::sleep(Duration::from_millis(60));
        Ok(())
    });
    assert_in_order(&log_of(script, "First").await, &["WARN kernel: start blocked its thread for"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_of_a_hook_that_is_dropped_at_its_deadline_is_logged() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("shattered"));
        }
    }

    let script = Script::new().on("First", Start, |_| async {
        let _bomb = Bomb;
        Break::Hang.now().await
    });
    let late = "ERROR kernel: after its deadline, `First` failed to start: panicked: shattered";
    assert_in_order(&log_of(script, "First").await, &[late]);
}

/// The lines from the end of the boot to the beginning of the shutdown.
fn while_running(log: &str) -> Vec<&str> {
    let lines = log.lines().skip_while(|line| !line.contains("kernel: ready")).skip(1);
    lines.take_while(|line| !line.contains("shutting down")).collect()
}

const EVERY_SECOND: Restart =
    Restart::forever().backoff(Duration::from_secs(1), Duration::from_secs(1));

#[tokio::test(start_paused = true)]
async fn a_failure_that_repeats_is_logged_once_a_minute_with_a_count_and_a_new_one_at_once() {
    let script = Script::new().on("First", Start, |hook| async move {
        let began = tokio::time::Instant::now();
        hook.spawner().task("poll").every(secs(1)).spawn(move || async move {
            match began.elapsed().as_secs() {
                1..=70 => anyhow::bail!("refused"),
                71..=80 => anyhow::bail!("reset"),
                _ => Ok(()),
            }
        });
        Ok(())
    });
    let log = log_for(secs(100), script.kernel(Schedule::Rounds, &["First"])).await;
    let lines = while_running(&log);
    let ends = ["refused", "refused repeats=59", "reset", r#"at work again subsystem="First""#];
    assert_eq!(lines.len(), ends.len(), "{log}");
    assert!(lines.iter().zip(ends).all(|(line, end)| line.ends_with(end)), "{log}");
}

/// Loses its connection after a second, and cannot connect again for 50 more.
struct Link;

#[kernel::subsystem(on_demand, restart = EVERY_SECOND)]
impl Link {
    fn new(born: &Born) -> kernel::Result<Self> {
        anyhow::ensure!(!(1..50).contains(&born.0.elapsed().as_secs()), "refused");
        Ok(Self)
    }

    #[task]
    async fn read(&self) -> kernel::Result<()> {
        use kernel::Context;
        if Born::current().0.elapsed() < secs(1) {
            Break::Error.after(1).await?;
        }
        Ok(())
    }
}

#[kernel::input]
struct Born(tokio::time::Instant);

#[tokio::test(start_paused = true)]
async fn a_reconnect_loop_logs_its_first_attempt_and_its_recovery() {
    let kernel = Kernel::builder().select::<Link>().input(Born(tokio::time::Instant::now()));
    let log = log_for(secs(55), kernel).await;
    let lines = while_running(&log);
    assert_eq!(lines.iter().filter(|line| line.contains("refused")).count(), 1, "{log}");
    assert!(lines.len() <= 10 && lines.last().unwrap().contains("started Link"), "{log}");
}

#[tokio::test(start_paused = true)]
async fn an_overdue_run_and_each_failure_of_background_work_are_logged() {
    let script = Script::new().on("First", Start, |hook| async move {
        hook.spawner().task("sweep").every(secs(1)).spawn(|| Break::Hang.now());
        (0..2).for_each(|_| hook.spawner().background("mail", Break::Error.after(1)));
        Ok(())
    });
    let log = log_for(secs(11), script.kernel(Schedule::Rounds, &["First"])).await;
    let lost =
        "subsystem{name=First}:task{name=mail}: kernel: `First` failed in task `mail`: broken";
    assert_in_order(&log, &[lost, lost, "a run of task `sweep` has not ended after 10s"]);
}

#[kernel::config(each = "mirrors", on_demand)]
#[derive(serde::Deserialize)]
struct Mirror {}

#[kernel::task(per = Mirror)]
async fn copy() -> kernel::Result<()> {
    tracing::info!(target: "app", "copying");
    anyhow::bail!("disk full")
}

#[tokio::test(start_paused = true)]
async fn each_key_that_fails_is_logged_once_by_its_name_and_that_stays_text() {
    let mirrors = r#"{ eu = {}, "us\nWARN forged" = {} }"#;
    let log = log_for(secs(30), Kernel::builder().select::<copy>().set("mirrors", mirrors)).await;
    for key in ["eu", r"us\nWARN forged"] {
        let failures = log.lines().filter(|line| line.contains("disk full"));
        let named = failures.filter(|line| line.contains(&format!("of key `{key}`")));
        assert_eq!(named.count(), 1, "{log}");
    }
    assert!(log.contains(r#"subsystem{name=copy key="eu"}: app: copying"#), "{log}");
    assert!(log.contains(r#"subsystem{key="eu"}: kernel: "#), "{log}");
    assert!(!log.contains("\nWARN forged"), "{log}");
}
