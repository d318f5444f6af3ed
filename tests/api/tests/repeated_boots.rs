//! Nothing is left after many boots. Alone in its binary, so that it can count the threads.

use std::sync::Arc;
use std::time::Duration;

use kernel::prelude::*;
use kernel::testing::Fault;
use kernel::{Stage, scope};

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
fn threads() -> Option<usize> {
    Some(std::fs::read_dir("/proc/self/task").ok()?.count())
}

#[tokio::test(start_paused = true)]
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
    assert_eq!(threads(), threads_before);
}
