//! Code that is late, stuck or panics at an awkward moment must not spoil the rest of a shutdown.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::scope::TaskKind;
use kernel::testing::{Fault, transcript};
use kernel::{Cause, Stage};

#[subsystem(phase = Foundation)]
struct Base;

impl Lifecycle for Base {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[tokio::test]
async fn a_job_does_not_begin_once_the_shutdown_has() {
    let builder = Kernel::builder().select::<Base>();
    let handle = builder.handle();
    let builder = builder.on_event(move |event| {
        if let EventKind::Ready = event.kind() {
            handle.request_shutdown();
        }
    });
    let ran = builder.run(async { Ok("ran after everything had stopped") }).await;
    assert!(ran.unwrap_err().is_interrupted());
}

#[tokio::test]
async fn a_listener_that_holds_the_handle_is_freed() {
    let builder = Kernel::builder().select::<Base>();
    let held = Arc::new(builder.handle());
    let weak = Arc::downgrade(&held);
    let builder = builder.on_event(move |_| assert_eq!(held.exit_code(), None));
    builder.run(async { Ok(()) }).await.unwrap();
    assert!(weak.upgrade().is_none());
}

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

#[subsystem(phase = Services, depends_on = [Base], contributes = [Bomb])]
struct Donor;

impl Lifecycle for Donor {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.contribute(Bomb);
        Ok(Self)
    }
}

#[tokio::test]
async fn a_contribution_that_panics_when_dropped_does_not_end_the_walk() {
    let app = Kernel::builder().select::<Donor>().boot().await.unwrap();
    let error = app.shutdown().await.unwrap_err();
    assert_eq!(error.to_string(), "`Donor` failed to stop: panicked: in a destructor");
    assert!(transcript(&app.handle().events()).contains(&"stop Base: ok".to_owned()));
}

/// Blocks whoever passes it until the sender is dropped.
#[kernel::input]
#[derive(Clone)]
struct Gate {
    opened: Arc<Mutex<mpsc::Receiver<()>>>,
    discarded: Arc<AtomicBool>,
}

impl Gate {
    fn closed() -> (mpsc::Sender<()>, Self) {
        let (key, opened) = mpsc::channel();
        (key, Self { opened: Arc::new(opened.into()), discarded: Arc::default() })
    }

    fn pass(&self) {
        self.opened.lock().unwrap().recv().unwrap_err();
    }
}

#[subsystem(phase = Services, optional, depends_on = [Gate], start_timeout = "20ms")]
struct Blocker;

impl Lifecycle for Blocker {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        tokio::task::block_in_place(|| cx.of::<Gate>().pass());
        Ok(())
    }

    async fn discard(self, cx: &Stop<Self>) -> kernel::Result<()> {
        cx.of::<Gate>().discarded.store(true, SeqCst);
        Ok(())
    }
}

async fn boot_without_the_blocker(gate: Gate) -> kernel::App {
    let builder = Kernel::builder().select::<Blocker>().input(gate).policy(FailurePolicy::Degrade);
    builder.stop_timeout(Duration::from_millis(500)).boot().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_subsystem_whose_start_returns_late_is_still_discarded() {
    let (key, gate) = Gate::closed();
    let app = boot_without_the_blocker(gate.clone()).await;
    assert!(!gate.discarded.load(SeqCst));
    drop(key);
    app.shutdown().await.unwrap();
    assert!(gate.discarded.load(SeqCst));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_subsystem_that_is_still_stuck_fails_the_shutdown() {
    let (_key, gate) = Gate::closed();
    let error = boot_without_the_blocker(gate).await.shutdown().await.unwrap_err();
    let last = error.failures().last().unwrap();
    assert_eq!((last.subsystem(), last.stage()), ("Blocker", Stage::Drain));
}

#[tokio::test(start_paused = true)]
async fn a_removed_subsystem_leaves_the_task_tree() {
    let builder = Kernel::builder().select::<Base>().select::<Blocker>().input(Gate::closed().1);
    let builder = builder.inject::<Blocker>(Stage::Start, Fault::Error);
    let app = builder.policy(FailurePolicy::Degrade).boot().await.unwrap();
    assert_eq!(subsystems_in_the_tree(&app), ["Base"]);
}

#[subsystem(
    phase = Services,
    depends_on = [Gate],
    instances = [Stuck<1> { name = "One" }, Stuck<2> { name = "Two" }, Stuck<3> { name = "Three" }],
)]
struct Stuck<const N: usize>;

impl<const N: usize> Lifecycle for Stuck<N> {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.spawn_blocking("deaf", |_| Ok(Gate::try_with(Gate::pass)?));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn stuck_subsystems_share_one_grace_after_the_total_deadline() {
    let (_key, gate) = Gate::closed();
    let builder = Kernel::builder().select::<Stuck<1>>().select::<Stuck<2>>().select::<Stuck<3>>();
    let app = builder.input(gate).shutdown_timeout(Duration::from_secs(2)).boot().await.unwrap();
    // Blocking work keeps a paused clock from advancing by itself.
    let clock = tokio::spawn(async {
        loop {
            tokio::time::advance(Duration::from_millis(10)).await;
        }
    });
    let began = tokio::time::Instant::now();
    let error = app.shutdown().await.unwrap_err();
    assert!(began.elapsed() < Duration::from_millis(3500), "{:?}", began.elapsed());
    clock.abort();
    let timeouts = error.failures().iter().filter(|f| matches!(f.cause(), Cause::Timeout(_)));
    assert_eq!(timeouts.count(), 3);
}

/// Has another thread deliver an event, slowly, at the moment when the boot ends.
#[subsystem(phase = Services, depends_on = [Gate])]
struct Reloader;

impl Lifecycle for Reloader {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let handle = cx.handle();
        cx.spawn_blocking("reload", move |_| Ok(handle.reload().map(drop)?));
        cx.of::<Gate>().pass();
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn boot_returns_only_once_health_says_ready() {
    let (key, gate) = Gate::closed();
    let key = Mutex::new(Some(key));
    let builder = Kernel::builder().select::<Reloader>().input(gate);
    let (handle, runtime) = (builder.handle(), tokio::runtime::Handle::current());
    let builder = builder.on_event(move |event| {
        if let EventKind::Reloaded { .. } = event.kind() {
            key.lock().unwrap().take();
            while !handle.events().iter().any(|event| matches!(event.kind(), EventKind::Ready)) {
                std::thread::yield_now();
            }
            // Gives a boot that does not wait for this delivery every chance to return first.
            let (turns_taken, wait) = mpsc::channel();
            runtime.spawn(async move {
                for _ in 0..100 {
                    tokio::task::yield_now().await;
                }
                turns_taken.send(())
            });
            let _ = wait.recv();
        }
    });
    let began = tokio::time::Instant::now();
    let app = builder.boot().await.unwrap();
    assert!(app.handle().health().is_ready());
    assert_eq!(began.elapsed(), Duration::ZERO, "the end of the delivery woke nobody");
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn the_task_tree_shows_every_running_subsystem() {
    let builder = Kernel::builder().select::<Stuck<1>>().select::<Stuck<2>>().select::<Stuck<3>>();
    let app = builder.select::<Base>().input(Gate::closed().1).boot().await.unwrap();
    assert_eq!(subsystems_in_the_tree(&app), ["Base", "One", "Three", "Two"]);
}

fn subsystems_in_the_tree(app: &kernel::App) -> Vec<String> {
    let tree = app.handle().tasks();
    let subsystems = tree.nodes().iter().filter(|node| node.kind() == TaskKind::Subsystem);
    subsystems.map(|node| node.name().to_owned()).collect()
}

/// Notes what the shutdown still waits for while a job's destructor runs.
struct TreeOnDrop<'a>(kernel::Handle, &'a mut String);

impl Drop for TreeOnDrop<'_> {
    fn drop(&mut self) {
        *self.1 = self.0.tasks().to_string();
    }
}

#[tokio::test]
async fn an_interrupted_job_holds_up_the_shutdown_until_its_destructors_have_run() {
    let builder = Kernel::builder().select::<Base>();
    let (handle, mut tree) = (builder.handle(), String::new());
    let job = async {
        let _guard = TreeOnDrop(handle.clone(), &mut tree);
        handle.request_shutdown();
        std::future::pending::<kernel::Result<()>>().await
    };
    assert!(builder.run(job).await.unwrap_err().is_interrupted());
    assert!(tree.lines().any(|line| line.starts_with("run")), "{tree}");
}

/// Receives the name of each subsystem whose destructor can see it.
#[kernel::input]
struct Dropped(mpsc::Sender<&'static str>);

#[subsystem(phase = Foundation, depends_on = [Dropped])]
struct Pool;

#[subsystem(phase = Services, depends_on = [Dropped, Pool])]
struct Client;

macro_rules! reports_its_drop {
    ($($subsystem:ident),+) => { $(
        impl Lifecycle for $subsystem {
            async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
                Ok(Self)
            }
        }

        impl Drop for $subsystem {
            fn drop(&mut self) {
                Dropped::current().0.send(stringify!($subsystem)).unwrap();
            }
        }
    )+ };
}
reports_its_drop!(Pool, Client);

#[test]
fn dependents_are_dropped_first_and_in_context_when_the_runtime_goes_first() {
    let (sender, dropped) = mpsc::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let boot = Kernel::builder().select::<Client>().input(Dropped(sender)).boot();
    let _app = runtime.block_on(boot).unwrap();
    drop(runtime);
    assert_eq!(Vec::from_iter(dropped.try_iter()), ["Client", "Pool"]);
}
