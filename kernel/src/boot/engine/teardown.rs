//! Takes a set of subsystems down, dependents first.

use std::panic::Location;
use std::sync::Arc;

use kernel_core::{Frontier, Phase};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tracing::Span;

use super::stop::{Occasion, Stopping};
use crate::boot::state::graph::Graph;
use crate::context::Bindings;
use crate::error::Failure;
use crate::policy::Schedule;
use crate::scope::TaskSpec;

/// Walks the whole plan backwards.
pub(crate) async fn shut_down(graph: &Arc<Graph>) {
    let all: Vec<_> = graph.subsystems().collect();
    bring_down(graph, &all, Occasion::Shutdown).await;
    // Each has a deadline of its own.
    graph.overdue.drained().await;
}

/// `members` are in plan order. Every failure has been reported when this returns the first.
///
/// Unless this is the shutdown, a shutdown request ends it, and the shutdown takes the rest.
pub(super) async fn bring_down(
    graph: &Arc<Graph>,
    members: &[usize],
    occasion: Occasion,
) -> Option<Failure> {
    let eager = graph.settings.schedule == Schedule::Eager;
    let eager = eager && !matches!(occasion, Occasion::Removal(_));
    let mut first = None;
    for members in graph.by_phase(members).rev() {
        let phase = graph.unit(members[0]).descriptor.phase;
        if eager && phase != Phase::Foundation && members.len() > 1 {
            let failure = stop_eagerly(graph, members, occasion).await;
            first = first.or(failure);
            continue;
        }
        for &index in members.iter().rev() {
            let failure = stop(graph, index, occasion).await;
            first = first.or(failure);
        }
    }
    first
}

async fn stop_eagerly(
    graph: &Arc<Graph>,
    members: &[usize],
    occasion: Occasion,
) -> Option<Failure> {
    let mut frontier = Frontier::stopping(graph.plan.nodes(), members);
    let (stopped, mut ends) = mpsc::unbounded_channel();
    let walk = crate::scope(async |scope| {
        let mut first = None;
        for _ in members {
            for index in frontier.take_ready(|_| true).into_iter().rev() {
                let (graph, stopped) = (graph.clone(), stopped.clone());
                scope.fork(async move {
                    let _ = stopped.send((index, stop(&graph, index, occasion).await));
                    Ok(())
                });
            }
            let Some((index, failure)) = ends.recv().await else { break };
            first = first.or(failure);
            frontier.settle(index);
        }
        Ok(first)
    });
    // The children fail only when the runtime is going away, and nothing can be stopped then.
    walk.await.ok().flatten()
}

/// Stops one subsystem, or leaves it stopping in the background if it outlasts its turn.
async fn stop(graph: &Arc<Graph>, index: usize, occasion: Occasion) -> Option<Failure> {
    if occasion != Occasion::Shutdown && graph.handle.is_shutting_down() {
        return None;
    }
    let mut stopping = Box::pin(Stopping::begin(graph, index, occasion)?.finish());
    tokio::select! {
        biased;
        failure = &mut stopping => return failure,
        () = turn_over(graph) => {}
    }
    let spec = TaskSpec {
        name: format!("stop {}", graph.name(index)).into(),
        location: Location::caller(),
        bindings: Bindings::new(),
        span: Span::current(),
    };
    graph.overdue.spawn(spec, stopping, drop);
    None
}

async fn turn_over(graph: &Graph) {
    graph.handle.shutdown_requested().await;
    match graph.reserve().turn_end() {
        // A timer would round up to a millisecond, which thousands of turns do not have.
        Some(end) if end <= Instant::now() => {}
        Some(end) => sleep_until(end).await,
        None => std::future::pending().await,
    }
}
