//! Recovery beside the hung rebuild of an unrelated subsystem, against recovery alone.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use kernel::health::{Health, SubsystemState};
use kernel::prelude::*;
use kernel::{App, Restart};
use tokio::sync::Notify;

use crate::measure::{Flavor, interleave};
use crate::table;

const AT_ONCE: Restart = Restart::forever().backoff(Duration::ZERO, Duration::ZERO);

/// Takes 100 ms to connect, and fails when it is told to.
#[derive(Default)]
struct Link(Notify);

#[subsystem(restart = AT_ONCE, on_demand)]
impl Link {
    async fn new() -> Self {
        tokio::time::sleep(Duration::from_millis(100)).await;
        Self::default()
    }

    #[task]
    async fn watch(&self) -> Result<()> {
        self.0.notified().await;
        bail!("severed")
    }
}

#[kernel::input]
#[derive(Default)]
struct Built(AtomicBool);

/// Only its first constructor returns.
#[subsystem(restart, optional, on_demand)]
async fn hangs(built: &Built) {
    if built.0.swap(true, Ordering::Relaxed) {
        std::future::pending::<()>().await;
    }
}

pub fn run() -> Result<()> {
    for flavor in Flavor::both()? {
        let boot = || {
            let kernel = Kernel::builder().select::<Link>().select::<hangs>();
            flavor.run(kernel.input(Built::default()).boot())
        };
        let (alone, beside) = (boot()?, boot()?);
        let handle = beside.handle();
        flavor.run(async move {
            let is_hung =
                |it: &Health| it.subsystem("hangs").unwrap().state() == SubsystemState::Starting;
            let mut health = handle.health_changes();
            tokio::select! {
                _ = handle.restart::<hangs>() => unreachable!("its constructor never returns"),
                _ = health.wait_for(is_hung) => {}
            }
        });
        let [ours, base] = interleave(
            Duration::from_secs(1),
            [&|| recover(&flavor, &beside), &|| recover(&flavor, &alone)],
        );
        table::ratio(("Recovery beside a hung rebuild", flavor.name), &ours, ("alone", &base), &[]);
        flavor.run(async move { alone.shutdown().await.and(beside.shutdown().await) })?;
    }
    Ok(())
}

fn recover(flavor: &Flavor, app: &App) -> f64 {
    let generation = |health: &Health| health.subsystem("Link").unwrap().generation();
    let (mut health, began) = (app.handle().health_changes(), Instant::now());
    let before = generation(&health.borrow());
    app.get::<Link>().0.notify_one();
    flavor.run(async move {
        health.wait_for(|it| it.is_ready() && generation(it) > before).await.unwrap();
    });
    began.elapsed().as_secs_f64()
}
