//! Users' errors and destructors that panic or block change no verdict and no deadline.

use std::fmt;
use std::panic::resume_unwind;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use kernel::Stage::{Start as Starting, Stop as Stopping, Task};
use kernel::health::{CheckState, KernelState};
use kernel::prelude::*;
use kernel::{Restart, Stage};

use crate::script::{Break, Script, failures};

/// Blocks whoever passes it until the key is dropped, which each test does as it ends.
#[derive(Clone, Debug)]
pub struct Turnstile(Arc<Mutex<mpsc::Receiver<()>>>);

impl Turnstile {
    pub fn locked() -> (mpsc::Sender<()>, Self) {
        let (key, lock) = mpsc::channel();
        (key, Self(Arc::new(Mutex::new(lock))))
    }

    pub fn pass(&self) {
        let _ = self.0.lock().unwrap().recv();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Display,
    Source,
    Drop,
}

/// Panics in one place, or blocks there if it has a turnstile.
#[derive(Clone, Debug)]
struct Hostile(Place, Option<Turnstile>);

impl Hostile {
    fn strike(&self, place: Place) {
        match &self.1 {
            _ if place != self.0 => {}
            Some(turnstile) => turnstile.pass(),
            None => resume_unwind(Box::new("hostile")),
        }
    }
}

impl fmt::Display for Hostile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.strike(Place::Display);
        f.write_str("hostile")
    }
}

impl std::error::Error for Hostile {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.strike(Place::Source);
        None
    }
}

impl Drop for Hostile {
    fn drop(&mut self) {
        self.strike(Place::Drop);
    }
}

type MakeError = Arc<dyn Fn() -> kernel::Error + Send + Sync>;

/// Runs `test` with every kind of hostile error, all at once.
fn with_each_error(test: impl AsyncFn(MakeError) + Sync) {
    let (_key, turnstile) = Turnstile::locked();
    std::thread::scope(|threads| {
        for place in [Place::Display, Place::Source, Place::Drop] {
            // An error is printed by the task that returned it, so blocking there is that task's affair.
            let blocking = (place == Place::Drop).then(|| Some(turnstile.clone()));
            for blocks in [None].into_iter().chain(blocking) {
                let error: MakeError = Arc::new(move || Hostile(place, blocks.clone()).into());
                let mut runtime = tokio::runtime::Builder::new_current_thread();
                let runtime = runtime.enable_time().start_paused(true).build().unwrap();
                let test = &test;
                threads.spawn(move || runtime.block_on(test(error)));
            }
        }
    });
}

#[test]
fn a_hostile_error_is_still_the_failure_of_its_hook_or_task() {
    with_each_error(async |error| {
        for stage in [Starting, Task, Stopping] {
            let error = error.clone();
            let hook = if stage == Task { Starting } else { stage };
            let script = Script::new().on("Second", hook, move |hook| {
                let error = error();
                async move {
                    if stage != Task {
                        return Err(error);
                    }
                    let restart = Restart::new().limit(0, Duration::MAX);
                    let mut error = Some(error);
                    let run = move || std::future::ready(Err(error.take().unwrap()));
                    hook.spawner().spawn_supervised("work", restart, run);
                    Ok(())
                }
            });
            let kernel = script.kernel(Schedule::Rounds, &["Second"]);
            let handle = kernel.handle();
            let job = async { if stage == Task { Break::Hang.now().await } else { Ok(()) } };
            let error = kernel.run(job).await.unwrap_err();
            assert_eq!(failures(&error), [("Second", stage, Break::Error)]);
            assert!(error.to_string().starts_with("`Second` failed"));
            assert_eq!(handle.health().state(), KernelState::Failed);
            assert!(script.has("stop First ok"));
        }
    });
}

#[derive(Debug)]
struct Slow;

impl fmt::Display for Slow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        std::thread::sleep(Duration::from_millis(600));
        f.write_str("worth the wait")
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_is_slow_to_print_keeps_its_text() {
    let script = Script::new().on("First", Starting, |_| async { Err(kernel::Error::msg(Slow)) });
    let error = script.kernel(Schedule::Rounds, &["First"]).boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`First` failed to start: worth the wait");
}

#[test]
fn a_start_that_blocks_its_thread_for_good_is_left_behind_by_its_round() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_time().build().unwrap();
    let (_key, turnstile) = Turnstile::locked();
    let script = Script::new().on("Right", Starting, move |_| {
        let turnstile = turnstile.clone();
        async move {
            turnstile.pass();
            Ok(())
        }
    });
    let kernel =
        script.kernel(Schedule::Rounds, &["Join"]).stop_timeout(Duration::from_millis(100));
    let boot = kernel.start_timeout(Duration::from_millis(300)).boot();
    let boot =
        runtime.block_on(async { tokio::time::timeout(Duration::from_secs(20), boot).await });
    let error = boot.expect("the engine is stuck too").unwrap_err();
    assert_eq!(failures(&error)[0], ("Right", Starting, Break::Hang));
    assert!(script.has("stop Left ok"));
}

#[kernel::input]
struct Errors(MakeError);

struct Checked;

#[subsystem]
impl Checked {
    fn new(_: &Errors) -> Self {
        Self
    }

    #[check("1h")]
    fn ping(&self) -> kernel::Result<()> {
        Err(Errors::current().0())
    }
}

#[test]
fn a_hostile_error_fails_its_check_and_nothing_else() {
    with_each_error(async |error| {
        let app = Kernel::builder().select::<Checked>().input(Errors(error)).boot().await.unwrap();
        let failing = |health: &kernel::health::Health| {
            health.subsystem("Checked").unwrap().checks()[0].state() == CheckState::Failing
        };
        app.handle().health_changes().wait_for(failing).await.unwrap();
        app.shutdown().await.unwrap();
    });
}

#[tokio::test(start_paused = true)]
async fn a_panic_whose_payload_panics_when_dropped_is_a_failure() {
    let script = Script::new()
        .spawns("First", |_| async { resume_unwind(Box::new(Hostile(Place::Drop, None))) });
    let result = script.kernel(Schedule::Rounds, &["First"]).run(Break::Hang.now()).await;
    assert_eq!(failures(&result.unwrap_err()), [("First", Task, Break::Panic)]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_panics_as_it_is_dropped_is_resumed_after_the_shutdown() {
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["First"]);
    let handle = kernel.handle();
    let run = kernel.run(async move {
        let _held = Hostile(Place::Drop, None);
        handle.request_shutdown();
        Break::Hang.now().await
    });
    assert!(std::panic::AssertUnwindSafe(run).catch_unwind().await.is_err());
    assert_eq!(script.teardown(), ["stop First"]);
}

#[kernel::input]
struct Burden(Mutex<Option<Hostile>>);

impl Burden {
    fn take(&self) -> Hostile {
        self.0.lock().unwrap().take().unwrap()
    }
}

#[subsystem(phase = Services, depends_on = [Burden], contributes = [Hostile])]
struct Contributor;

impl Lifecycle for Contributor {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.contribute(cx.of::<Burden>().take());
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Burden])]
#[derive(Providers)]
struct Provider {
    #[provide]
    value: Arc<Hostile>,
}

impl Lifecycle for Provider {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { value: Arc::new(cx.of::<Burden>().take()) })
    }
}

struct Holder(#[allow(dead_code, reason = "held for its destructor")] Hostile);

#[subsystem]
impl Holder {
    fn new(burden: &Burden) -> Self {
        Self(burden.take())
    }
}

#[subsystem]
struct Bystander {
    #[inject]
    _burden: Arc<Burden>,
}

#[tokio::test]
async fn every_value_that_the_kernel_owns_is_dropped_under_the_deadline() {
    let (_key, turnstile) = Turnstile::locked();
    for (blocks, how) in [(Some(turnstile), Break::Hang), (None, Break::Panic)] {
        for name in ["Contributor", "Provider", "Holder", "Bystander"] {
            let burden = Burden(Mutex::new(Some(Hostile(Place::Drop, blocks.clone()))));
            let script = Script::new();
            let kernel = script.kernel(Schedule::Rounds, &[name, "Base"]).input(burden);
            let began = Instant::now();
            let run = kernel.shutdown_timeout(Duration::from_millis(300)).run(async { Ok(()) });
            let error = run.await.unwrap_err();
            assert!(began.elapsed() < Duration::from_secs(2), "{name}");
            if name == "Bystander" {
                assert!(error.to_string().contains("a config or an input"), "{error}");
            } else {
                assert_eq!(failures(&error)[0], (name, Stage::Stop, how));
            }
        }
    }
}

#[test]
fn a_stuck_destructor_holds_up_neither_a_paused_clock_nor_the_end_of_the_runtime() {
    let (_key, turnstile) = Turnstile::locked();
    for paused in [true, false] {
        let burden = Burden(Mutex::new(Some(Hostile(Place::Drop, Some(turnstile.clone())))));
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().start_paused(paused).build().unwrap();
            let kernel = Kernel::builder().select::<Holder>().input(burden);
            let run = kernel.shutdown_timeout(Duration::from_millis(300)).run(async { Ok(()) });
            let error = runtime.block_on(run).unwrap_err();
            drop(runtime);
            let _ = sender.send(failures(&error)[0]);
        });
        let failure = ended.recv_timeout(Duration::from_secs(20));
        assert_eq!(failure, Ok(("Holder", Stopping, Break::Hang)), "paused: {paused}");
    }
}

struct Racer;

#[subsystem]
impl Racer {
    fn new(cx: &Start<Self>, script: &Script) -> Self {
        let (together, hour) = (Barrier::new(4), Duration::from_secs(3600));
        let register = |name| {
            together.wait();
            let add = || cx.health_check(format!("{name}"), hour, hour, || async { Ok(()) });
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(add)).is_ok()
        };
        let added = std::thread::scope(|threads| {
            let racers =
                [(); 4].map(|()| threads.spawn(|| (0..50).filter(|&n| register(n)).count()));
            racers.into_iter().map(|racer| racer.join().unwrap()).sum::<usize>()
        });
        script.note(format!("added {added}"));
        Self
    }
}

#[tokio::test]
async fn of_checks_with_one_name_that_are_registered_at_once_one_is_accepted() {
    let script = Script::new();
    let (_key, turnstile) = Turnstile::locked();
    let kernel = script.kernel(Schedule::Rounds, &["Racer"]).on_event(move |event| {
        if let kernel::event::EventKind::CheckAdded { .. } = event.kind() {
            turnstile.pass();
        }
    });
    let app = kernel.boot().await.unwrap();
    assert_eq!(script.lines(), ["added 50"]);
    assert_eq!(app.handle().health().subsystem("Racer").unwrap().checks().len(), 50);
}

#[test]
fn a_kernel_whose_runtime_is_dropped_is_neither_ready_nor_live() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let script = Script::new();
    let app = runtime.block_on(script.kernel(Schedule::Rounds, &["Lookup"]).boot()).unwrap();
    assert!(app.handle().health().is_ready());
    drop(runtime);
    let health = app.handle().health();
    assert!(!health.is_ready() && !health.is_live());
    assert_eq!(health.cause(), Some("the runtime shut down before the kernel did"));
    script.assert_order(&["drop Lookup", "drop Table"]);
}

/// Runs itself in a process where no stack is small enough to be had.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[tokio::test]
async fn an_error_keeps_its_text_when_no_thread_can_be_started() {
    const TOO_LARGE: &str = "1000000000000000000";
    if std::env::var("RUST_MIN_STACK").as_deref() != Ok(TOO_LARGE) {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.arg("an_error_keeps_its_text_when_no_thread").env("RUST_MIN_STACK", TOO_LARGE);
        let output = child.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
        return;
    }
    assert!(std::thread::Builder::new().spawn(|| ()).is_err());
    let script = Script::new().breaks("First", Starting, Break::Error);
    let error = script.kernel(Schedule::Rounds, &["First"]).boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`First` failed to start: broken");
}
