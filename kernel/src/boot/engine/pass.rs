//! One pass over a set that is being brought up: who may start, and what becomes of those that fail.

use std::sync::{Arc, Mutex};

use super::start::Starting;
use super::step::Ending;
use super::stop::Occasion;
use super::teardown::bring_down;
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::life::State;
use crate::boot::state::restart::Restart;
use crate::boot::state::unit::Standing;
use crate::context::Closed;
use crate::error::Failure;
use crate::event::{DownReason, EventKind, Removal};

/// A subsystem that the pass goes on without.
pub(super) struct Casualty {
    pub(super) index: usize,
    fate: Fate,
}

enum Fate {
    Disabled,
    Removed(Failure),
    /// It is rebuilt after a backoff.
    BackingOff,
    /// It is rebuilt after this dependency or contributor, which has failed or is down.
    Following(&'static str),
}

#[derive(Clone)]
pub(super) struct Pass {
    pub(super) graph: Arc<Graph>,
    /// Only a rebuild has it, for the answer to a request.
    first_failure: Option<Arc<Mutex<Option<Failure>>>>,
    /// Whether the boot or a request waits for it.
    awaited: bool,
}

impl Pass {
    pub(super) fn boot(graph: &Arc<Graph>) -> Self {
        Self { graph: graph.clone(), first_failure: None, awaited: true }
    }

    pub(super) fn rebuild(graph: &Arc<Graph>, awaited: bool) -> Self {
        Self { graph: graph.clone(), first_failure: Some(Arc::default()), awaited }
    }

    fn is_boot(&self) -> bool {
        self.first_failure.is_none()
    }

    pub(super) fn take_failure(&self) -> Option<Failure> {
        lock(self.first_failure.as_ref()?).take()
    }

    /// Phases and rounds are events of the boot alone.
    pub(super) fn announce(&self, event: impl FnOnce() -> EventKind) {
        if self.is_boot() {
            self.graph.handle.emit(event());
        }
    }

    /// Begins a subsystem's turn to start.
    pub(super) fn launch(&self, index: usize) -> Starting {
        // Its backoff does the work of `retry`, and leaves the other rebuilds their turn.
        let unit = self.graph.unit(index);
        let backs_off = unit.rules().restart.is_some_and(Restart::never_gives_up);
        let may_retry = self.awaited || !backs_off || unit.is_awaited_by_boot();
        Starting::launch(&self.graph, index, may_retry)
    }

    pub(super) fn may_run(&self, index: usize) -> bool {
        let (graph, unit) = (&self.graph, self.graph.unit(index));
        let runnable = if self.is_boot() {
            unit.state() == State::Pending
        } else {
            unit.state() == State::Gone && unit.standing() == Standing::Wanted
        };
        let blocked = || unit.descriptor.may_be_rebuilt() && graph.blocker(index).is_some();
        runnable && !blocked() && !graph.handle.is_shutting_down()
    }

    /// Leaves a subsystem that the boot could not start to be built with what was in its way.
    pub(super) fn put_off(&self, index: usize) -> Option<Casualty> {
        let graph = &self.graph;
        let waits = graph.unit(index).state() == State::Pending && !graph.handle.is_shutting_down();
        let blocker = waits.then(|| graph.blocker(index))??;
        Some(Casualty { index, fate: Fate::Following(graph.name(blocker)) })
    }

    /// Takes note of how a subsystem's turn to start has ended.
    pub(super) fn judge(&self, index: usize, ending: Ending) -> Option<Casualty> {
        let (graph, unit) = (&self.graph, self.graph.unit(index));
        let life = unit.life();
        let mut progress = lock(&life.progress);
        let task_failure = progress.early_failure.take();
        if matches!(ending, Ending::Succeeded) {
            progress.state = State::Started;
            graph.slots.offer(index, true);
        } else {
            progress.abandoned = true;
        }
        drop(progress);
        if matches!(ending, Ending::Succeeded) {
            lock(&unit.recovery).awaited_by_boot = false;
        }

        let fate = match (ending, task_failure) {
            (Ending::Succeeded, None) => return None,
            (Ending::Succeeded, Some(failure)) if unit.is_repeatable() => {
                graph.task_failed(index, &life, failure);
                return None;
            }
            (Ending::Succeeded, Some(failure)) => {
                graph.handle.emit(EventKind::Degraded { failure });
                return None;
            }
            (Ending::Cancelled, Some(failure)) if !unit.is_repeatable() => Fate::Removed(failure),
            (Ending::Failed(failure), task_failure) => {
                let unreported = task_failure.filter(|_| unit.is_repeatable());
                unreported.into_iter().for_each(|failure| graph.mention(failure));
                self.failed(index, failure)?
            }
            (Ending::Cancelled, unreported) => {
                unreported.into_iter().for_each(|failure| graph.mention(failure));
                // Usually the request came first; if not, the runtime is going away.
                graph.handle.request_shutdown();
                return None;
            }
            (Ending::Disabled, _) => Fate::Disabled,
        };
        Some(Casualty { index, fate })
    }

    /// `None` if the failure ends the kernel.
    fn failed(&self, index: usize, failure: Failure) -> Option<Fate> {
        let graph = &self.graph;
        if let Some(first) = &self.first_failure {
            lock(first).get_or_insert_with(|| failure.clone());
        }
        if let Some(dependency) = graph.failed_dependency(index) {
            graph.mention(failure);
            return Some(Fate::Following(graph.name(dependency)));
        }
        // A service that has never worked should say so and exit. `retry` is how to wait.
        let may_recover = !graph.unit(index).is_awaited_by_boot();
        if may_recover && graph.recover(index, &failure) {
            return Some(Fate::BackingOff);
        }
        if may_recover
            && graph.handle.is_shutting_down()
            && graph.unit(index).descriptor.may_be_rebuilt()
        {
            // It would have been rebuilt, so it does not spoil the exit code.
            graph.mention(failure);
            return None;
        }
        let tolerated = graph.tolerates(index);
        graph.handle.report(failure.clone(), !tolerated);
        tolerated.then_some(Fate::Removed(failure))
    }

    /// Takes down each casualty, and all that `depends_on` it.
    pub(super) async fn remove(&self, casualties: impl IntoIterator<Item = Casualty>) {
        let graph = &self.graph;
        for Casualty { index: origin, fate } in casualties {
            let mut removed = vec![origin];
            removed.extend(graph.plan.removed_with(origin));
            // In a rebuild the origin is told of even if it got no new life.
            removed.retain(|&index| {
                graph.unit(index).life().is_present() || (index == origin && !self.is_boot())
            });
            for &index in &removed {
                let cause = (index != origin).then(|| graph.name(origin));
                graph.handle.emit(fate.event(graph.name(index), cause));
            }
            let closed = if let Fate::Disabled = fate { Closed::Disabled } else { Closed::Failed };
            bring_down(graph, &removed, Occasion::Removal(closed)).await;
        }
    }
}

impl Fate {
    /// What it means for `subsystem`: the casualty itself, or one that depends on `casualty`.
    fn event(&self, subsystem: &'static str, casualty: Option<&'static str>) -> EventKind {
        let reason = match (self, casualty) {
            (Fate::Disabled, None) => Removal::Disabled,
            (Fate::Disabled, Some(name)) => Removal::DependencyDisabled(name),
            (Fate::Removed(failure), None) => Removal::Failed(failure.clone()),
            (Fate::Removed(_), Some(name)) => Removal::DependencyFailed(name),
            (Fate::BackingOff, _) => {
                let reason = casualty.map_or(DownReason::Failed, DownReason::Following);
                return EventKind::Down { subsystem, reason };
            }
            (Fate::Following(dependency), _) => {
                return EventKind::Down { subsystem, reason: DownReason::Following(dependency) };
            }
        };
        EventKind::Removed { subsystem, reason }
    }
}
