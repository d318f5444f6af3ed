//! The events as log lines, and the span of a subsystem.

use std::io;
use std::sync::{Arc, Mutex};

use kernel::Schedule;
use kernel::Stage::{Start, Stop};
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
    // With a single subscriber, tracing caches "nobody listens" for a line that another test's
    // thread reaches first. A second one makes it ask each time.
    let _other = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(io::sink).finish());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(false);
    let _guard = tracing::subscriber::set_default(subscriber.without_time().finish());
    if let Ok(app) = script.kernel(Schedule::Rounds, &[root]).boot().await {
        sleep(secs(1)).await;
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

#[tokio::test(start_paused = true)]
async fn the_log_tells_of_rounds_slow_hooks_and_failures() {
    let log = log_of(Script::new().on("Join", Start, |_| Break::Error.after(6)), "Join").await;
    let mut rest = log.as_str();
    for expected in [
        "INFO kernel: Services round 1: Left, Right",
        "WARN kernel: waiting for `Join` to start",
        "ERROR kernel: `Join` failed to start: broken",
        "INFO kernel: stopped Left",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("no `{expected}` in {log}")).1;
    }
}

#[tokio::test]
async fn listeners_hear_what_the_handle_keeps_and_no_subscriber_is_installed() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let ear = heard.clone();
    let kernel = Script::new().kernel(Schedule::Rounds, &["Join"]);
    let kernel = kernel.on_event(move |event| ear.lock().unwrap().push(format!("{event:?}")));
    let handle = kernel.handle();
    kernel.run(async { Ok(()) }).await.unwrap();
    let kept: Vec<_> = handle.events().iter().map(|event| format!("{event:?}")).collect();
    assert!(kept.last().unwrap().contains("Finished"));
    assert_eq!(*heard.lock().unwrap(), kept);
    assert!(tracing::dispatcher::get_default(|it| it.is::<tracing::subscriber::NoSubscriber>()));
}
