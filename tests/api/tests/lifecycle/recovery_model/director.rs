//! Runs a case: boots it, sends it requests and reloads, and shuts it down.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kernel::health::Health;
use kernel::{Handle, Kernel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::parts::{Case, TheCase, catalogue};
use super::world::{DEADLINE, NAMES, World};

pub struct Run {
    pub case: Arc<Case>,
    pub handle: Handle,
    /// Once nothing has failed for long and every hold has been lifted, with the notes so far.
    pub calm: Option<(Health, usize)>,
    /// `None` if the kernel, or a request to it, never ended.
    pub shutdown_took: Option<Duration>,
}

pub fn run(world: World, threads: usize) -> Run {
    let mut runtime = match threads {
        0 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    runtime.worker_threads(threads.max(1)).enable_time().start_paused(threads == 0);
    runtime.build().unwrap().block_on(direct(Case::new(world)))
}

async fn direct(case: Arc<Case>) -> Run {
    let (world, tick) = (&case.world, case.world.tick);
    let kernel = Kernel::builder()
        .__catalogue(catalogue(world))
        .input(TheCase(case.clone()))
        .policy(world.policy)
        .schedule(world.schedule)
        .start_timeout(tick * DEADLINE)
        .stop_timeout(tick * DEADLINE)
        .shutdown_timeout(world.shutdown_timeout.map_or(Duration::MAX, |ticks| tick * ticks));
    let handle = kernel.handle();
    let mut running = JoinSet::new();
    running.spawn(async {
        if let Ok(app) = kernel.boot().await {
            let _ = app.wait().await;
        }
    });

    let harassment = async {
        loop {
            case.pause(1500).await;
            if case.roll(|rng| rng.u8(0..5)) == 0 {
                let _ = handle.reload();
            }
            let (case, handle) = (case.clone(), handle.clone());
            running.spawn(async move { case.request(&handle, false).await });
        }
    };
    let _: Result<(), _> = timeout(tick * world.horizon, harassment).await;
    let calm = if world.calms_down { calm_down(&case, &handle).await } else { None };

    let began = Instant::now();
    handle.request_shutdown();
    let ended = timeout(Duration::from_secs(100), running.join_all()).await;
    Run { shutdown_took: ended.ok().map(|_| began.elapsed()), case, handle, calm }
}

/// `None` if a failure has ended the kernel.
async fn calm_down(case: &Case, handle: &Handle) -> Option<(Health, usize)> {
    let world = &case.world;
    case.calm.store(true, Ordering::Relaxed);
    // Requests are served in order, so the first round ends after every earlier request.
    for _ in 0..2 {
        sleep(world.tick * DEADLINE * 2).await;
        for name in &NAMES[..world.parts.len()] {
            let _ = handle.start_named(name).await;
        }
    }
    sleep(world.tick * DEADLINE * 2).await;
    let seen = (handle.health(), case.notes().len());
    (!handle.is_shutting_down()).then_some(seen)
}
