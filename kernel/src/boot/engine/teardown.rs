//! Takes subsystems down: all of them in a shutdown, or those that a failure removes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use kernel_core::Phase;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::frontier::Frontier;
use super::hook::{Hook, pass_if_empty};
use super::step::{Ending, Step};
use crate::boot::lock;
use crate::boot::state::graph::{Graph, State};
use crate::boot::subsystem::hook_context::HookEnv;
use crate::context::{Closed, Viewer};
use crate::error::{Cause, Failure, Stage};
use crate::event::{EventKind, Removal};
use crate::policy::Schedule;
use crate::scope::Owner;

/// Walks the plan backwards. Nothing goes on past `cutoff`.
pub(crate) async fn shut_down(graph: &Arc<Graph>, cutoff: Instant) {
    for &phase in Phase::ALL.iter().rev() {
        let members = graph.members(phase);
        if graph.settings.schedule == Schedule::Eager && phase != Phase::Foundation {
            stop_eagerly(graph, &members, cutoff).await;
        } else {
            for &index in members.iter().rev() {
                stop(graph, index, cutoff).await;
            }
        }
    }
}

async fn stop_eagerly(graph: &Arc<Graph>, members: &[usize], cutoff: Instant) {
    let mut frontier = Frontier::stopping(&graph.plan, members);
    let (stopped, mut ends) = mpsc::unbounded_channel();
    let walk = crate::scope(async |scope| {
        for _ in members {
            for index in frontier.take_ready() {
                let (graph, stopped) = (graph.clone(), stopped.clone());
                scope.fork(async move {
                    stop(&graph, index, cutoff).await;
                    Ok(stopped.send(index)?)
                });
            }
            let Some(index) = ends.recv().await else { break };
            frontier.settle(index);
        }
        Ok(())
    });
    // The children fail only when the runtime is going away, and nothing can be stopped then.
    let _ = walk.await;
}

async fn stop(graph: &Arc<Graph>, index: usize, cutoff: Instant) {
    let unit = graph.unit(index);
    let last_hook = match unit.leave() {
        State::Started => Stage::Stop,
        State::Pending => Stage::Discard,
        State::Leaving if unit.owner.is_idle() && lock(&unit.instance).is_none() => return,
        // It was removed while a hook or a task was stuck.
        State::Leaving => Stage::Discard,
    };
    take_down(graph, index, last_hook, Some(cutoff)).await;
    graph.slots.close(index, Closed::Stopped);
}

/// Removes a subsystem that failed or switched itself off, and all that `depends_on` it.
pub(crate) async fn remove(graph: &Arc<Graph>, origin: usize, failure: Option<Failure>) {
    let name = graph.unit(origin).descriptor.name;
    let (own, inherited, closed) = match failure {
        Some(failure) => {
            (Removal::Failed(failure), Removal::DependencyFailed(name), Closed::Failed)
        }
        None => (Removal::Disabled, Removal::DependencyDisabled(name), Closed::Disabled),
    };
    let mut removed = vec![origin];
    removed.extend(graph.plan.removed_with(origin));
    removed.retain(|&index| graph.unit(index).state() != State::Leaving);

    for &index in &removed {
        let reason = if index == origin { own.clone() } else { inherited.clone() };
        let subsystem = graph.unit(index).descriptor.name;
        graph.handle.emit(EventKind::Removed { subsystem, reason });
    }
    for &index in removed.iter().rev() {
        if graph.handle.is_shutting_down() {
            // The rollback takes the rest, under its own deadline.
            return;
        }
        graph.unit(index).leave();
        take_down(graph, index, Stage::Discard, None).await;
        graph.slots.close(index, closed);
    }
}

/// Ends a subsystem's tasks and runs its last hook. `cutoff` is `None` for a removal, whose
/// failures are reported but do not end the kernel.
async fn take_down(graph: &Arc<Graph>, index: usize, last_hook: Stage, cutoff: Option<Instant>) {
    let env = HookEnv { graph: graph.clone(), index };
    let unit = graph.unit(index);
    let report = |ending| {
        if let Ending::Failed(failure) = ending {
            graph.handle.report(failure, cutoff.is_some());
        }
    };

    if unit.tasks.get().is_some() || !unit.owner.is_idle() {
        report(drain(Step::begin(env.clone(), Stage::Drain, cutoff), unit.tasks()).await);
    }
    if lock(&unit.instance).is_some() && !pass_if_empty(graph, index, last_hook) {
        if cutoff.is_some_and(|cutoff| Instant::now() >= cutoff) {
            report(forgo(env.clone(), last_hook));
            let instance = lock(&unit.instance).take();
            report(dispose(&env, last_hook, instance));
        } else {
            report(Hook::launch(graph, index, last_hook, cutoff).finish().await);
            if !unit.owner.is_idle() {
                // The hook's task is on its way out, and so is what it forked.
                unit.owner.cancel();
                let _ = timeout_at(graph.grace(), unit.owner.drained()).await;
            }
        }
    }
    // A removed subsystem whose value is still out may yet have its `discard`.
    if cutoff.is_some() || unit.owner.is_idle() {
        unit.owner.cancel();
    }

    let unclaimed = std::mem::take(&mut *lock(&unit.contributions));
    if !unclaimed.is_empty() {
        report(dispose(&env, last_hook, unclaimed));
    }
}

/// Drops users' values inside the subsystem's contexts. A destructor's panic must not end the walk.
fn dispose(env: &HookEnv, stage: Stage, values: impl Sized) -> Ending {
    let contexts = env.graph.slots.view(Viewer::Started(env.index));
    match contexts.enter_sync(|| catch_unwind(AssertUnwindSafe(|| drop(values)))) {
        Ok(()) => Ending::Succeeded,
        Err(payload) => {
            Ending::Failed(Failure::new(env.unit().descriptor.name, stage, Cause::panic(&*payload)))
        }
    }
}

async fn drain(mut step: Step, tasks: &Owner) -> Ending {
    let subsystem = step.env.unit().owner.clone();
    let stuck = |step: &Step| Failure {
        stuck: Some(subsystem.tree().to_string().into()),
        ..step.timeout()
    };

    tasks.signal();
    let mut failure = None;
    if step.wait(step.deadline(), tasks.graceful_ended()).await.is_none() {
        failure = Some(stuck(&step));
    }
    tasks.cancel();
    let deadline = step.deadline().max(step.env.graph.grace());
    if step.wait(deadline, subsystem.drained()).await.is_none() {
        failure = Some(stuck(&step));
    }

    let ending = failure.map_or(Ending::Succeeded, Ending::Failed);
    step.end(&ending, Duration::ZERO);
    ending
}

/// Reports a hook for which the shutdown has no time left.
fn forgo(env: HookEnv, stage: Stage) -> Ending {
    let spent = env.graph.settings.shutdown_timeout;
    let step = Step::begin(env, stage, None);
    let ending = Ending::Failed(step.failure(Cause::Timeout(spent)));
    step.end(&ending, Duration::ZERO);
    ending
}
