//! A rehearsal catches a bug that only an outage would show. This example is meant to fail.
//!
//! `Checkout` wants `Cache`, and its `stop` waits for the cache writer to finish. Without the cache
//! there is no writer, so `stop` hangs. It also does if the writer has failed.

use kernel::prelude::*;
use kernel::testing::Rehearsal;
use tokio::sync::watch;

#[subsystem(phase = Services, optional)]
pub struct Cache;

impl Lifecycle for Cache {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Runtime, wants = [Cache])]
pub struct Checkout {
    flushed: watch::Sender<bool>,
}

impl Lifecycle for Checkout {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { flushed: watch::Sender::new(false) })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        if cx.maybe::<Cache>().is_some() {
            let flushed = self.flushed.clone();
            cx.spawn_graceful("cache writer", |stopping| async move {
                stopping.requested().await;
                flushed.send_replace(true);
                Ok(())
            });
        }
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        self.flushed.subscribe().wait_for(|&flushed| flushed).await?;
        Ok(())
    }
}

// On paused time, the ten seconds of each real hang cost nothing.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> ExitCode {
    match Rehearsal::new(|| Kernel::builder().policy(FailurePolicy::Degrade)).run().await {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("\n{error}");
            ExitCode::FAILURE
        }
    }
}
