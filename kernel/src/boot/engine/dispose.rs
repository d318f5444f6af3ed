//! Drops users' values on the blocking pool, where a destructor cannot outlast a deadline unseen.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tracing::Span;

use super::step::Step;
use crate::boot::state::graph::Graph;
use crate::boot::state::life::Life;
use crate::boot::state::reserve::Reserve;
use crate::boot::state::settings::after;
use crate::context::{Bindings, Viewer};
use crate::error::{Cause, ErrorKind, Failure, KernelError, Stage, human};
use crate::scope::{TaskEnd, TaskSpec};

/// A step that has used up its time still waits this long for a destructor, to keep the order.
fn least_patience(graph: &Graph) -> Instant {
    /// Enough for the blocking pool to start a thread on a busy machine.
    const HANDOVER: Duration = Duration::from_millis(100);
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

/// Drops all that is left once every subsystem has stopped: the contexts, last first, then the
/// configs and inputs.
pub(crate) async fn release_graph(graph: Arc<Graph>) -> Result<(), KernelError> {
    const NO_SUBSYSTEM: usize = usize::MAX;
    let (handle, plan, began) = (graph.handle.clone(), graph.plan.clone(), Instant::now());
    let deadline = after(began, graph.settings.stop_timeout).min(graph.reserve().cutoff);
    let deadline = deadline.max(least_patience(&graph));
    // With no time left, whatever used it up has been reported.
    let awaited = deadline > began;

    let current = Arc::new(AtomicUsize::new(NO_SUBSYSTEM));
    let progress = current.clone();
    let release = move |_| {
        for index in graph.subsystems().rev() {
            progress.store(index, Ordering::Relaxed);
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| graph.let_go(index))) {
                let failure = Failure::new(graph.name(index), Stage::Stop, Cause::caught(payload));
                graph.handle.report(failure, true);
            }
        }
        progress.store(NO_SUBSYSTEM, Ordering::Relaxed);
        drop(graph);
    };
    let (name, location) = ("drop".into(), Location::caller());
    let spec = TaskSpec { name, location, bindings: Bindings::new(), span: Span::current() };
    let (sender, panic) = oneshot::channel();
    let dropping = handle.root().group();
    dropping.spawn_blocking(spec, release, move |end| {
        if let TaskEnd::Panicked(payload) = end {
            let _ = sender.send(Cause::caught(payload));
        }
    });

    let cause = match timeout_at(deadline, dropping.drained()).await {
        Ok(()) => match panic.await {
            Ok(cause) => anyhow!("the destructor of a config or an input {cause}"),
            Err(_no_panic) => return Ok(()),
        },
        Err(_) if !awaited => return Ok(()),
        Err(_) => match plan.nodes().get(current.load(Ordering::Relaxed)) {
            Some(node) => {
                let cause = Cause::Timeout(deadline - began);
                handle.report(Failure::new(node.descriptor.name, Stage::Stop, cause), true);
                return Ok(());
            }
            None => anyhow!("the kernel's values were not dropped in {}", human(deadline - began)),
        },
    };
    Err(KernelError::new(ErrorKind::Platform, cause))
}
