//! Drops users' values on the blocking pool, where a destructor cannot outlast a deadline unseen.

use std::panic::Location;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::step::Step;
use crate::boot::state::graph::Graph;
use crate::boot::state::life::Life;
use crate::boot::state::reserve::Reserve;
use crate::context::Viewer;
use crate::error::{Cause, Failure};
use crate::scope::{TaskEnd, TaskSpec};

/// Enough for another thread to take work up on a busy machine.
pub(super) const HANDOVER: Duration = Duration::from_millis(100);

/// A step that has used up its time still waits this long for a destructor, to keep the order.
pub(super) fn least_patience(graph: &Graph) -> Instant {
    let share = Reserve::share(graph.settings.shutdown_timeout).max(HANDOVER);
    graph.grace().min(Instant::now() + share)
}

/// Drops `values` inside the subsystem's contexts, as a part of `step`.
pub(super) async fn dispose(
    step: &mut Step,
    life: &Life,
    values: impl Send + 'static,
) -> Option<Failure> {
    let graph = &step.graph;
    let spec = TaskSpec {
        name: "drop".into(),
        location: Location::caller(),
        bindings: graph.slots.view(Viewer::Hook(step.index)),
        span: graph.unit(step.index).span.clone(),
    };
    let (sender, ended) = oneshot::channel();
    let done = move |end| {
        if let TaskEnd::Panicked(payload) = end {
            let _ = sender.send(Cause::caught(payload));
        }
    };
    let dropping = life.owner.group();
    dropping.spawn_blocking(spec, move |_| drop(values), done);
    let ended = async {
        let panic = ended.await.ok();
        dropping.drained().await;
        panic
    };
    match step.wait(step.deadline().max(least_patience(graph)), ended).await {
        Some(panic) => panic.map(|cause| step.failure(cause)),
        None => {
            Some(Failure { stuck: Some(life.owner.tree().to_string().into()), ..step.timeout() })
        }
    }
}
