//! Boot and stop empty subsystems, against tokio-graceful-shutdown and at ten times the size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use kernel::Kernel;
use tokio_graceful_shutdown::{SubsystemBuilder, SubsystemHandle, Toplevel};

use crate::catalogue::{self, Catalogue, Empty, WithHooks};
use crate::constructed::constructors;
use crate::generate::Graph;
use crate::measure::{Flavor, interleave};
use crate::{alloc, table};

pub fn run() -> Result<()> {
    let shapes = [("unrelated", Graph::independent as fn(_) -> _), ("in a chain", Graph::chain)];
    for (shape, graph) in shapes {
        let [small, large] = [1_000, 10_000].map(|size| catalogue::of::<Empty>(&graph(size)));
        for flavor in Flavor::both()? {
            compare(&flavor, shape, &small, &large);
        }
    }
    let graph = Graph::independent(1_000);
    let forms = [
        ("each with a `start` and a `stop`", catalogue::of::<WithHooks>(&graph)),
        ("constructors", constructors::<false>(&graph)),
    ];
    for (form, catalogue) in forms {
        for flavor in Flavor::both()? {
            let ours = || flavor.run(boot_and_stop(catalogue.clone()));
            let peer = || flavor.run(ordered_peer(catalogue.len()));
            let [ours, peer] = interleave(Duration::from_secs(1), [&ours, &peer]);
            let work = format!("Boot and stop 1,000, {form}");
            table::ratio((&work, flavor.name), &ours, ("tokio-graceful-shutdown", &peer), &[]);
        }
    }
    Ok(())
}

fn compare(flavor: &Flavor, shape: &str, small: &Catalogue, large: &Catalogue) {
    let boot = |catalogue: &Catalogue| flavor.run(boot_and_stop(catalogue.clone()));
    let [thousand, peer, ten_thousand] = interleave(
        Duration::from_millis(1500),
        [&|| boot(small), &|| flavor.run(ordered_peer(small.len())), &|| boot(large)],
    );
    let work = format!("Boot and stop 1,000, {shape}");
    let peer = ("tokio-graceful-shutdown", &peer);
    table::ratio((&work, flavor.name), &thousand, peer, &[]);
    let work = format!("Boot and stop 10,000, {shape}");
    table::ratio((&work, flavor.name), &ten_thousand, ("the 1,000", &thousand), &[]);

    let [small, large] = [small, large].map(|catalogue| {
        alloc::start();
        boot(catalogue);
        alloc::stop().peak as f64 / 1e6
    });
    table::row([
        &format!("Peak heap of 10,000, {shape}"),
        flavor.name,
        &format!("{large:.1} MB"),
        &format!("the 1,000 {small:.2} MB"),
        &format!("{:.2}x", large / small),
        "",
    ]);
}

/// From an empty builder, so planning is included, until the kernel's state is freed.
async fn boot_and_stop(catalogue: Catalogue) -> f64 {
    let (began, expected) = (Instant::now(), catalogue.len());
    let app = Kernel::builder().__catalogue(catalogue).boot().await.unwrap();
    assert_eq!(app.handle().plan().unwrap().nodes().len(), expected);
    app.shutdown().await.unwrap();
    drop(app);
    began.elapsed().as_secs_f64()
}

/// The peer's own pattern for an ordered stop: each subsystem waits for the one before to finish.
/// It has no order of starting, so none is added.
async fn ordered_peer(count: usize) -> f64 {
    let began = Instant::now();
    let started = Arc::new(AtomicUsize::new(0));
    let toplevel = Toplevel::new(async move |root: &mut SubsystemHandle| {
        let mut previous = None;
        for index in 0..count {
            let (before, started) = (previous.take(), started.clone());
            let body = async move |own: &mut SubsystemHandle| {
                if started.fetch_add(1, Ordering::Relaxed) + 1 == count {
                    own.request_shutdown();
                }
                own.on_shutdown_requested().await;
                if let Some(finished) = before {
                    finished.await;
                }
                anyhow::Ok(())
            };
            previous = Some(root.start(SubsystemBuilder::new(index.to_string(), body)).finished());
        }
    });
    toplevel.handle_shutdown_requests(Duration::from_secs(25)).await.unwrap();
    began.elapsed().as_secs_f64()
}
