//! How near the eager schedule comes to the critical path of a graph of sleeps, on a real clock.

use std::time::{Duration, Instant};

use anyhow::Result;
use kernel::__private::{Declared, Subsystem};
use kernel::{Init, Kernel, Lifecycle, Schedule, Start};

use crate::catalogue::{self, Catalogue};
use crate::generate::Graph;
use crate::measure::{Flavor, interleave};
use crate::table;

struct Sleeper;

impl Declared for Sleeper {
    type Context = ();
}

impl Subsystem for Sleeper {
    fn provide(&self) {}
}

impl Lifecycle for Sleeper {
    async fn initialize(_: &Init<Self>) -> Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> Result<()> {
        tokio::time::sleep(nap(cx.name().parse()?)).await;
        Ok(())
    }
}

/// One in each layer is slow, so that a schedule with barriers is far off the critical path.
pub fn nap(node: usize) -> Duration {
    let quick = fastrand::Rng::with_seed(node as u64).u64(10..60);
    Duration::from_millis(if node.is_multiple_of(10) { 250 } else { quick })
}

pub fn run() -> Result<()> {
    let graph = Graph::layered(40);
    let catalogue = catalogue::of::<Sleeper>(&graph);
    for flavor in Flavor::both()? {
        compare_with_critical_path(&flavor, "40 in the long form", &graph, &catalogue);
    }
    Ok(())
}

/// Each node of `catalogue` takes its [`nap`] to start.
pub fn compare_with_critical_path(
    flavor: &Flavor,
    what: &str,
    graph: &Graph,
    catalogue: &Catalogue,
) {
    let path = critical_path(graph);
    let [eager, ideal] = interleave(
        Duration::ZERO,
        [&|| flavor.run(time_to_ready(catalogue.clone())), &|| path.as_secs_f64()],
    );
    let work = format!("Time to ready under `Eager`, {what}");
    table::ratio((&work, flavor.name), &eager, ("critical path", &ideal), &[]);
}

fn critical_path(graph: &Graph) -> Duration {
    let mut ends: Vec<Duration> = Vec::new();
    for (node, edges) in graph.0.iter().enumerate() {
        ends.push(edges.iter().map(|&edge| ends[edge]).max().unwrap_or_default() + nap(node));
    }
    ends.into_iter().max().unwrap_or_default()
}

async fn time_to_ready(catalogue: Catalogue) -> f64 {
    let began = Instant::now();
    let app =
        Kernel::builder().__catalogue(catalogue).schedule(Schedule::Eager).boot().await.unwrap();
    let elapsed = began.elapsed();
    app.shutdown().await.unwrap();
    elapsed.as_secs_f64()
}
