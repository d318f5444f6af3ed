//! One subsystem's turn to start: an `initialize` that was put off, then `start` or the constructor
//! with its retries.

use std::future::pending;
use std::sync::Arc;

use anyhow::anyhow;
use tokio::time::Instant;

use super::dispose::dispose;
use super::hook::Hook;
use super::step::{Ending, Step};
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::life::{Life, State};
use crate::boot::state::restart::Budget;
use crate::boot::state::settings::after;
use crate::error::{Cause, Failure, Stage};
use crate::event::EventKind;

pub(super) struct Starting {
    step: Step,
    /// `Err` if the last generation is in the way.
    hook: Result<Hook, Failure>,
    may_retry: bool,
}

impl Starting {
    /// Spawns the first hook before it returns.
    pub(super) fn launch(graph: &Arc<Graph>, index: usize, may_retry: bool) -> Self {
        let deferred = graph.plan.nodes()[index].deferred;
        let stage = if deferred { Stage::Initialize } else { Stage::Start };
        Self::launch_stage(graph, index, stage, may_retry)
    }

    fn launch_stage(graph: &Arc<Graph>, index: usize, stage: Stage, may_retry: bool) -> Self {
        let unit = graph.unit(index);
        let mut life = unit.life();
        let rebuilt = life.state() == State::Gone;
        if rebuilt {
            let generation = lock(&unit.recovery).next_generation();
            graph.handle.emit(EventKind::Rebuilding { subsystem: graph.name(index), generation });
        }
        let step = Step::begin(graph, index, stage);
        if rebuilt && !life.owner.is_idle() {
            let cause = Cause::error(anyhow!("its last generation has not ended"));
            let stuck = Some(life.owner.tree().to_string().into());
            return Self { hook: Err(Failure { stuck, ..step.failure(cause) }), step, may_retry };
        }
        if rebuilt {
            life = graph.renew(index);
        }
        Self { hook: Ok(Hook::launch(&step, &life, None)), step, may_retry }
    }

    pub(super) async fn finish(mut self) -> Ending {
        loop {
            let Self { mut step, hook, may_retry } = self;
            let ending = match hook {
                Ok(hook) => attempts(&mut step, hook, may_retry).await,
                Err(failure) => Ending::Failed(failure),
            };
            step.end(&ending);
            if step.stage == Stage::Start || !matches!(ending, Ending::Succeeded) {
                return ending;
            }
            if step.graph.handle.is_shutting_down() {
                return Ending::Cancelled;
            }
            self = Self::launch_stage(&step.graph, step.index, Stage::Start, may_retry);
        }
    }
}

/// Waits for a hook, and calls a constructor again for as long as its `retry` says.
async fn attempts(step: &mut Step, mut hook: Hook, may_retry: bool) -> Ending {
    let (graph, index) = (step.graph.clone(), step.index);
    let (mut budget, mut attempt, mut last_error) = (None, 0u32, None);
    loop {
        let life = hook.life.clone();
        let failure = match with_task_failure(&graph, index, &life, hook.finish(step).await) {
            Ending::Failed(failure) => failure,
            ending => return ending,
        };
        let worth_it = || !life.has_value() && graph.failed_dependency(index).is_none();
        let Some(retry) = graph.unit(index).rules().retry.filter(|_| may_retry && worth_it())
        else {
            return Ending::Failed(failure);
        };
        let now = Instant::now();
        if let Cause::Timeout(_) = failure.cause {
            // What made the attempts fail says more than that the last was cut short.
            return Ending::Failed(last_error.unwrap_or(failure));
        }
        if graph.handle.is_shutting_down() {
            // It would have been tried again, so it does not spoil the exit code.
            graph.mention(failure);
            return Ending::Cancelled;
        }
        let Some(delay) = budget.get_or_insert_with(|| Budget::new(retry)).spend(now) else {
            return Ending::Failed(failure);
        };

        attempt = attempt.saturating_add(1);
        let next = after(now, delay);
        lock(&life.progress).abandoned = true;
        let announced = next < step.deadline();
        if announced {
            let (subsystem, failure) = (graph.name(index), failure.clone());
            graph.handle.emit(EventKind::Retrying { subsystem, attempt, delay, failure });
        }
        let cleared = tokio::select! {
            biased;
            _ = graph.handle.shutdown_requested() => {
                if !announced {
                    graph.mention(failure);
                }
                return Ending::Cancelled;
            }
            cleared = clear_until(step, &life, next) => cleared,
        };
        if !cleared {
            return Ending::Failed(failure);
        }
        last_error = Some(failure);
        step.attempts = attempt.saturating_add(1);
        hook = Hook::launch(step, &life_after(&graph, index, &life), None);
    }
}

/// A subsystem that can be built again fails to start if a task fails before its constructor ends.
fn with_task_failure(graph: &Graph, index: usize, life: &Life, ending: Ending) -> Ending {
    if !graph.unit(index).is_repeatable() || matches!(ending, Ending::Succeeded) {
        return ending;
    }
    let Some(failure) = lock(&life.progress).early_failure.take() else { return ending };
    if let Ending::Cancelled = ending {
        return Ending::Failed(failure);
    }
    graph.mention(failure);
    ending
}

/// Ends all that a failed attempt left, and waits for `next`. `false` if the deadline came first.
async fn clear_until(step: &mut Step, life: &Life, next: Instant) -> bool {
    for tasks in [life.tasks.get(), life.lasting.get()].into_iter().flatten() {
        tasks.signal();
        tasks.cancel();
    }
    let contributions = life.take_contributions();
    if !contributions.is_empty() {
        let disposed = dispose(step, life, contributions).await;
        disposed.into_iter().for_each(|failure| step.graph.mention(failure));
    }
    let drained = step.wait(step.deadline(), life.owner.drained()).await.is_some();
    step.wait(next.min(step.deadline()), pending::<()>()).await;
    drained && next < step.deadline() && Instant::now() < step.deadline()
}

fn life_after(graph: &Graph, index: usize, attempt: &Life) -> Arc<Life> {
    graph.leave(index, attempt);
    attempt.owner.cancel();
    lock(&attempt.progress).state = State::Gone;
    graph.renew(index)
}
