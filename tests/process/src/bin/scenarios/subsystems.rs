//! `Storage`, `Worker` and `Front` start in that order. `Extra` is optional and silent.

use std::future::pending;
use std::time::Duration;

use kernel::health::Health;
use kernel::prelude::*;

use crate::{Args, Scenario, say};

#[config(section = "worker")]
#[derive(serde::Deserialize)]
struct Settings {
    #[serde(default)]
    greeting: Reloadable<String>,
}

#[subsystem(phase = Foundation)]
struct Storage;

impl Lifecycle for Storage {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        say("stop Storage");
        Ok(())
    }
}

#[subsystem(phase = Services, optional, depends_on = [Args])]
struct Extra;

impl Lifecycle for Extra {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        if cx.of::<Args>().scenario == Scenario::OptionalFails {
            let escaped = kernel::scope(async |s| Ok(s)).await?;
            escaped.fork(async { Ok(()) });
            anyhow::bail!("out of order");
        }
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Args, Settings, Storage])]
struct Worker(Scenario);

impl Lifecycle for Worker {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self(cx.of::<Args>().scenario))
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let handle = cx.handle().clone();
        let ready = async move {
            handle.health_changes().wait_for(Health::is_ready).await?;
            anyhow::Ok(handle)
        };
        match self.0 {
            Scenario::Healthy => cx.spawn("report", async {
                ready.await?;
                let workers = tokio::runtime::Handle::current().metrics().num_workers();
                say(format!("runtime {workers} {:?}", std::thread::current().name()));
                Ok(())
            }),
            Scenario::SlowStart => {
                say("starting");
                pending().await
            }
            Scenario::StartFails => anyhow::bail!("no fuel\nREADY=1\n{}", "é".repeat(5000)),
            Scenario::TaskPanics => cx.spawn("failing", async {
                ready.await?;
                panic!("boom")
            }),
            Scenario::StuckBlockingTask => cx.spawn_blocking("cruncher", |_| block_for_ever()),
            Scenario::StuckUntrackedThread => drop(tokio::task::spawn_blocking(block_for_ever)),
            Scenario::TaskNeverYields => cx.spawn("spinner", async {
                ready.await?;
                block_for_ever()
            }),
            Scenario::ExitSeven => cx.spawn("leave", async {
                ready.await?.request_exit(7);
                Ok(())
            }),
            Scenario::StopBlocks => cx.spawn("leave", async {
                let handle = ready.await?;
                let Some(code) = Args::current().exit else { anyhow::bail!("the first cause") };
                handle.request_exit(code);
                Ok(())
            }),
            Scenario::Reloads => {
                let mut changes = cx.of::<Settings>().greeting.changes();
                cx.spawn("greet", async move {
                    loop {
                        say(format!("greeting {}", changes.next().await));
                    }
                });
            }
            Scenario::StopHangs | Scenario::OptionalFails => {}
        }
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        say("stop Worker");
        match self.0 {
            Scenario::StopHangs => pending().await,
            Scenario::StopBlocks => block_for_ever(),
            _ => Ok(()),
        }
    }

    async fn discard(self, _: &Stop<Self>) -> kernel::Result<()> {
        say("discard Worker");
        Ok(())
    }
}

fn block_for_ever() -> kernel::Result<()> {
    say("stuck");
    loop {
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[subsystem(phase = Runtime, depends_on = [Worker])]
struct Front;

impl Lifecycle for Front {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        say("stop Front");
        Ok(())
    }
}
