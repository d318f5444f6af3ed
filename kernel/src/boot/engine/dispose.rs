//! Drops users' values on a thread of their own, where a destructor cannot outlast a deadline unseen.
//!
//! The blocking pool would not do. It may be full, and a destructor that is stuck there holds up a
//! paused clock and the end of the runtime.

use std::panic::Location;
use std::sync::mpsc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::step::Step;
use crate::boot::journal::Surroundings;
use crate::boot::state::graph::Graph;
use crate::boot::state::life::Life;
use crate::boot::state::reserve::Reserve;
use crate::context::Viewer;
use crate::error::{Cause, Failure};
use crate::scope::{TaskEnd, TaskSpec};
use crate::unwind::shielded;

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
    let graph = step.graph.clone();
    let spec = TaskSpec {
        name: "drop".into(),
        location: Location::caller(),
        bindings: graph.slots.view(Viewer::Hook(step.index)),
        span: crate::boot::subsystem_span(graph.name(step.index)),
    };
    let (sender, ended) = oneshot::channel();
    let done = move |end| {
        if let TaskEnd::Panicked(payload) = end {
            let _ = sender.send(Cause::caught(payload));
        }
    };
    let dropping = life.owner.group();
    let job = dropping.blocking_job(spec, move |_| drop(values), done);
    let surroundings = Surroundings::capture(&graph.runtime);
    let thread = std::thread::Builder::new().name("kernel-drop".into());
    // Without a thread, they are dropped here.
    let thread = thread.spawn(move || job.into_iter().for_each(|job| surroundings.enter(job)));
    let deadline = step.deadline().max(least_patience(&graph));
    let _clock = thread.is_ok().then(|| hold_paused_clock(&graph, deadline - Instant::now()));
    let ended = async {
        let panic = ended.await.ok();
        dropping.drained().await;
        panic
    };
    match step.wait(deadline, ended).await {
        Some(panic) => panic.map(|cause| step.failure(cause)),
        None => {
            Some(Failure { stuck: Some(life.owner.tree().to_string().into()), ..step.timeout() })
        }
    }
}

/// Keeps a paused clock from skipping ahead until the result is dropped, or `limit` has passed in
/// real time. Work on the blocking pool does that, even while it is only queued.
fn hold_paused_clock(graph: &Graph, limit: Duration) -> mpsc::Sender<()> {
    let (hold, released) = mpsc::channel();
    // The pool panics if it has no thread and cannot start one.
    shielded(|| graph.runtime.spawn_blocking(move || released.recv_timeout(limit)));
    hold
}
