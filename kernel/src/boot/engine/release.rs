//! Drops all that is left once every subsystem has stopped: the contexts, last first, then the
//! configs and inputs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::anyhow;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::dispose::{HANDOVER, least_patience};
use crate::boot::journal::Surroundings;
use crate::boot::state::graph::Graph;
use crate::boot::state::settings::after;
use crate::error::{Cause, ErrorKind, Failure, KernelError, Stage, human};

const NO_SUBSYSTEM: usize = usize::MAX;

/// It has a thread of its own, so a destructor that is stuck does not hold up the runtime's end.
pub(crate) async fn release_graph(graph: Arc<Graph>) -> Result<(), KernelError> {
    let (handle, plan, began) = (graph.handle.clone(), graph.plan.clone(), Instant::now());
    let deadline = after(began, graph.settings.stop_timeout).min(graph.reserve().cutoff);
    let deadline = deadline.max(least_patience(&graph));
    let limit = HANDOVER.max(deadline - began);

    let current = Arc::new(AtomicUsize::new(NO_SUBSYSTEM));
    let (sender, ended) = mpsc::channel();
    let progress = current.clone();
    let surroundings = Surroundings::capture(&graph.runtime);
    let thread = std::thread::Builder::new().name("kernel-drop".into()).spawn(move || {
        surroundings.enter(|| drop(sender.send(release(graph, &progress))));
    });
    // Without a thread, they have been dropped here.
    let Ok(thread) = thread else { return Ok(()) };

    let ended = match ended.recv_timeout(HANDOVER) {
        Ok(panic) => Some(panic),
        // On the blocking pool, because a paused clock does not skip ahead of work there.
        Err(_) => {
            let wait = spawn_blocking(move || ended.recv_timeout(limit - HANDOVER).ok());
            timeout_at(deadline, wait).await.ok().and_then(|ended| ended.ok()?)
        }
    };
    let cause = match (ended, plan.nodes().get(current.load(Ordering::Relaxed))) {
        (Some(panic), _) => {
            let _ = thread.join();
            let Some(cause) = panic else { return Ok(()) };
            anyhow!("the destructor of a config or an input {cause}")
        }
        (None, Some(node)) => {
            let cause = Cause::Timeout(limit);
            handle.report(Failure::new(node.descriptor.name, Stage::Stop, cause), true);
            return Ok(());
        }
        (None, None) => anyhow!("a config or an input was not dropped within {}", human(limit)),
    };
    Err(KernelError::new(ErrorKind::Platform, cause))
}

/// Reports a panic over a subsystem's value, and returns one over a config or an input.
fn release(graph: Arc<Graph>, progress: &AtomicUsize) -> Option<Cause> {
    for index in graph.subsystems().rev() {
        progress.store(index, Ordering::Relaxed);
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| graph.let_go(index))) {
            let failure = Failure::new(graph.name(index), Stage::Stop, Cause::caught(payload));
            graph.handle.report(failure, true);
        }
    }
    progress.store(NO_SUBSYSTEM, Ordering::Relaxed);
    catch_unwind(AssertUnwindSafe(|| drop(graph))).err().map(Cause::caught)
}
