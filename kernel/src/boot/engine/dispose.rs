//! Drops users' values off the runtime's threads, where a destructor cannot outlast a deadline unseen.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use kernel_core::machine::Reserve;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::step::Step;
use crate::boot::journal::Surroundings;
use crate::boot::state::epoch::Epoch;
use crate::boot::state::graph::Graph;
use crate::boot::state::settings::after;
use crate::context::Viewer;
use crate::error::{Cause, ErrorKind, Failure, KernelError, Stage, human};
use crate::scope::{TaskEnd, TaskSpec};
use crate::unwind::pool;

/// Enough for another thread to take work up on a busy machine.
const HANDOVER: Duration = Duration::from_millis(100);
const NO_SUBSYSTEM: usize = usize::MAX;

/// A step that has used up its time still waits this long for a destructor, to keep the order.
fn earliest_deadline(graph: &Graph) -> Instant {
    let share = Reserve::share(graph.settings.shutdown_timeout).max(HANDOVER);
    graph.grace().min(Instant::now() + share)
}

/// Drops `values` inside the subsystem's contexts, as a part of `step`.
pub(super) async fn dispose(
    step: &mut Step,
    epoch: &Epoch,
    values: impl Send + 'static,
) -> Option<Failure> {
    let graph = step.graph.clone();
    let spec = TaskSpec {
        name: "drop".into(),
        location: Location::caller(),
        bindings: graph.view(Viewer::Hook(step.index)),
        span: graph.span(step.index),
    };
    let (sender, mut panic) = oneshot::channel();
    let done = move |end| {
        if let TaskEnd::Panicked(payload) = end {
            let _ = sender.send(Cause::caught(payload));
        }
    };
    let job = epoch.owner.blocking_job(spec, move |_| drop(values), done);
    let surroundings = Surroundings::capture(&graph.runtime);
    let deadline = step.deadline().max(earliest_deadline(&graph));
    let dropped = pool::run(deadline - Instant::now(), move || {
        job.into_iter().for_each(|job| surroundings.enter(job));
    });
    match step.wait(deadline, dropped).await {
        Some(_) => panic.try_recv().ok().map(|cause| step.failure(cause)),
        None => {
            Some(Failure { stuck: Some(epoch.owner.tree().to_string().into()), ..step.timeout() })
        }
    }
}

/// Drops all that is left once every subsystem has stopped: the contexts, last first, then the
/// configs and inputs.
pub(crate) async fn release_graph(graph: Arc<Graph>) -> Result<(), KernelError> {
    let (handle, plan, began) = (graph.handle.clone(), graph.plan.clone(), Instant::now());
    let deadline = graph.fit(after(began, graph.settings.stop_timeout), |reserve| reserve.cutoff);
    let deadline = deadline.max(earliest_deadline(&graph)).max(began + HANDOVER);
    let limit = deadline - began;

    let current = Arc::new(AtomicUsize::new(NO_SUBSYSTEM));
    let (progress, surroundings) = (current.clone(), Surroundings::capture(&graph.runtime));
    let released = pool::run(limit, move || surroundings.enter(|| release(graph, &progress)));
    let cause = match timeout_at(deadline, released).await {
        Ok(None | Some(None)) => return Ok(()),
        Ok(Some(Some(cause))) => anyhow!("the destructor of a config or an input {cause}"),
        Err(_) => match plan.nodes().get(current.load(Ordering::Relaxed)) {
            Some(node) => {
                let cause = Cause::Timeout(limit);
                handle.report(Failure::new(node.descriptor.name, Stage::Stop, cause), true);
                return Ok(());
            }
            None => anyhow!("a config or an input was not dropped within {}", human(limit)),
        },
    };
    Err(KernelError::new(ErrorKind::Platform, cause))
}

/// Reports a panic over a subsystem's value, and returns one over a config or an input.
fn release(graph: Arc<Graph>, progress: &AtomicUsize) -> Option<Cause> {
    for index in graph.shape.subsystems().rev() {
        progress.store(index, Ordering::Relaxed);
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| graph.let_go(index))) {
            let failure = Failure::new(graph.name(index), Stage::Stop, Cause::caught(payload));
            graph.handle.report(failure, true);
        }
    }
    progress.store(NO_SUBSYSTEM, Ordering::Relaxed);
    catch_unwind(AssertUnwindSafe(|| drop(graph))).err().map(Cause::caught)
}
