//! Nothing piles up over many boots or restarts. One test, alone in its binary, so that it can count
//! the threads, the descriptors and the heap.

use std::alloc::System;
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use cap::Cap;
use kernel::health::Health;
use kernel::prelude::*;
use kernel::testing::Fault;
use kernel::{Stage, scope};
use tokio::sync::Notify;

/// Its reference count tells whether any config, context, subsystem or task is still held.
#[kernel::input]
struct Token(Arc<()>);

#[subsystem(phase = Services, depends_on = [Token])]
#[derive(Providers)]
struct Store {
    #[provide]
    token: Arc<()>,
}

impl Lifecycle for Store {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { token: cx.of::<Token>().0.clone() })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let held = (self.token.clone(), cx.spawner(), cx.handle());
        cx.spawn("nested", async move {
            scope(async |s| {
                s.fork(async move {
                    let _held = held;
                    std::future::pending::<kernel::Result<()>>().await
                });
                Ok(())
            })
            .await
        });
        Ok(())
    }
}

#[subsystem(phase = Runtime, depends_on = [Store])]
struct Worker;

impl Lifecycle for Worker {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

/// `None` where there is no `/proc`.
fn count(folder: &str) -> Option<usize> {
    Some(std::fs::read_dir(format!("/proc/self/{folder}")).ok()?.count())
}

fn threads() -> Option<usize> {
    count("task")
}

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

#[tokio::test(start_paused = true)]
async fn nothing_piles_up() {
    fifty_boots_leave_no_task_thread_or_binding().await;
    ten_thousand_restarts_leave_everything_flat().await;
    thousands_of_errors_start_no_thread().await;
}

struct Connection {
    _socket: UdpSocket,
    severed: Notify,
}

#[subsystem(on_demand, restart)]
impl Connection {
    fn new() -> std::io::Result<Self> {
        Ok(Self { _socket: UdpSocket::bind("127.0.0.1:0")?, severed: Notify::new() })
    }

    #[task]
    async fn drive(&self) -> kernel::Result<()> {
        self.severed.notified().await;
        anyhow::bail!("severed")
    }

    #[check("1h")]
    fn ping(&self) {}
}

#[subsystem(on_demand, restart)]
struct Session {
    #[inject]
    _connection: Arc<Connection>,
}

async fn ten_thousand_restarts_leave_everything_flat() {
    let app = Kernel::builder().select::<Session>().on_event(|_| {}).boot().await.unwrap();
    let (handle, mut health) = (app.handle(), app.handle().health_changes());
    let mut samples = Vec::with_capacity(2);
    for restart in 1..=10_000 {
        if restart % 2 == 0 {
            handle.restart::<Connection>().await.unwrap();
        } else {
            app.enter(async { Connection::current().severed.notify_one() }).await;
        }
        let back = |it: &Health| it.is_ready() && it.subsystems()[1].generation() > restart;
        health.wait_for(back).await.unwrap();
        if restart == 1000 || restart == 10_000 {
            let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
            let exact = (tasks, handle.tasks().nodes().len(), handle.events().len(), count("fd"));
            samples.push((exact, threads().unwrap_or(0), HEAP.allocated()));
        }
    }
    let [(early, early_threads, early_heap), (late, threads, heap)] = samples[..] else { panic!() };
    assert_eq!(late, early);
    // A helper thread may be on its way out. One leaked byte for each restart would show.
    assert!(threads <= early_threads + 4, "{samples:?}");
    assert!(heap < early_heap + 9000, "{samples:?}");
    app.shutdown().await.unwrap();
}

async fn fifty_boots_leave_no_task_thread_or_binding() {
    let (token, threads_before) = (Arc::new(()), threads());
    let schedules = [Schedule::Rounds, Schedule::Sequential, Schedule::Eager];
    let faults = [Fault::Delay(Duration::from_secs(1)), Fault::Error, Fault::Hang, Fault::Shutdown];
    for boot in 0..50 {
        let kernel = Kernel::builder().input(Token(token.clone())).schedule(schedules[boot % 3]);
        let kernel = kernel.inject::<Worker>(Stage::Start, faults[boot % 4]);
        let result = kernel.run(async { Ok(StoreContext::try_current().is_ok()) }).await;
        assert_eq!(result.ok(), (boot % 4 == 0).then_some(true));

        assert_eq!(Arc::strong_count(&token), 1, "boot {boot}");
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
        assert!(StoreContext::try_current().is_err());
    }
    // The threads that run destructors are kept for the next ones.
    assert!(threads() <= threads_before.map(|before| before + 4), "{:?}", threads());
}

#[kernel::every("1s", on_demand)]
async fn doomed() -> kernel::Result<()> {
    anyhow::bail!("once more")
}

/// Threads are numbered in the order of their creation, so this also counts those that have ended.
fn threads_ever() -> u64 {
    let id = format!("{:?}", std::thread::spawn(|| std::thread::current().id()).join().unwrap());
    id.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap()
}

async fn thousands_of_errors_start_no_thread() {
    let app = Kernel::builder().select::<doomed>().on_event(|_| {}).boot().await.unwrap();
    let before = threads_ever();
    tokio::time::sleep(Duration::from_secs(3000)).await;
    assert!(app.handle().events().len() > 1024);
    assert!(threads_ever() - before <= 4, "{}", threads_ever() - before);
    app.shutdown().await.unwrap();
}
