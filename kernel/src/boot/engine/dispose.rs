//! Drops users' values on the blocking pool, where a destructor cannot outlast a deadline unseen.

use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::step::Step;
use crate::boot::journal::Surroundings;
use crate::boot::lock;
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
    let graph = step.graph.clone();
    let spec = TaskSpec {
        name: "drop".into(),
        location: Location::caller(),
        bindings: graph.slots.view(Viewer::Hook(step.index)),
        span: graph.unit(step.index).span.clone(),
    };
    let (sender, mut ended) = oneshot::channel();
    let done = move |end| {
        if let TaskEnd::Panicked(payload) = end {
            let _ = sender.send(Cause::caught(payload));
        }
    };
    let dropping = life.owner.group();
    let job = Arc::new(Mutex::new(dropping.blocking_job(spec, move |_| drop(values), done)));
    let queued = job.clone();
    graph.runtime.spawn_blocking(move || run_if_first(&queued));
    let ended = async {
        let panic = match timeout(HANDOVER / 2, &mut ended).await {
            Ok(panic) => panic.ok(),
            Err(_) => {
                // The pool may be full of the application's work.
                let surroundings = Surroundings::capture(&graph.runtime);
                let thread = std::thread::Builder::new().name("kernel-drop".into());
                let _ = thread.spawn(move || surroundings.enter(|| run_if_first(&job)));
                ended.await.ok()
            }
        };
        dropping.drained().await;
        panic
    };
    match step.wait(step.deadline().max(least_patience(&graph)), ended).await {
        Some(panic) => panic.map(|cause| step.failure(cause)),
        None => {
            Some(Failure { stuck: Some(life.owner.tree().to_string().into()), ..step.timeout() })
        }
    }
}

fn run_if_first(job: &Mutex<Option<impl FnOnce()>>) {
    let taken = lock(job).take();
    taken.into_iter().for_each(|job| job());
}
