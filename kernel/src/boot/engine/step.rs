//! Times one stage of one subsystem, and tells the event stream about it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::settings::after;
use crate::error::{Cause, Failure, Stage};
use crate::event::{EventKind, HookOutcome};

const SLOW_NOTICE_EVERY: Duration = Duration::from_secs(5);

/// A [`HookOutcome`] with the whole failure.
pub(super) enum Ending {
    Succeeded,
    Failed(Failure),
    Cancelled,
    Disabled,
}

impl Ending {
    pub(super) fn into_failure(self) -> Option<Failure> {
        match self {
            Ending::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

/// A stage of one subsystem that is being timed and reported.
pub(super) struct Step {
    pub(super) graph: Arc<Graph>,
    pub(super) index: usize,
    pub(super) stage: Stage,
    pub(super) began: Instant,
    pub(super) limit: Duration,
    pub(super) longest_poll: Duration,
    pub(super) attempts: u32,
    next_notice: Instant,
    /// Part of a teardown, which a shutdown cuts short once one is requested.
    awaits_shutdown: bool,
}

impl Step {
    pub(super) fn begin(graph: &Arc<Graph>, index: usize, stage: Stage) -> Self {
        graph.handle.emit(EventKind::HookBegan { subsystem: graph.name(index), stage });
        Self::unannounced(graph, index, stage)
    }

    /// For work that has a deadline, but no events unless it fails.
    pub(super) fn unannounced(graph: &Arc<Graph>, index: usize, stage: Stage) -> Self {
        let began = Instant::now();
        let mut step = Self {
            limit: graph.settings.limit(graph.unit(index).descriptor, stage),
            graph: graph.clone(),
            index,
            stage,
            began,
            longest_poll: Duration::ZERO,
            attempts: 1,
            next_notice: began + SLOW_NOTICE_EVERY,
            awaits_shutdown: !matches!(stage, Stage::Initialize | Stage::Start),
        };
        if step.awaits_shutdown && graph.handle.is_shutting_down() {
            step.fit_into_shutdown();
        }
        step
    }

    /// Returns the latest that the shutdown lets this step end.
    fn fit_into_shutdown(&mut self) -> Instant {
        let reserve = self.graph.reserve();
        let end = if self.stage == Stage::Drain { reserve.drain_end() } else { reserve.step_end() };
        self.limit = self.limit.min(end - self.began);
        self.awaits_shutdown = false;
        end
    }

    pub(super) fn deadline(&self) -> Instant {
        after(self.began, self.limit)
    }

    /// Awaits `future` until `deadline`, saying now and then what is being waited for.
    pub(super) async fn wait<F: Future>(
        &mut self,
        mut deadline: Instant,
        future: F,
    ) -> Option<F::Output> {
        let mut future = std::pin::pin!(future);
        loop {
            tokio::select! {
                biased;
                output = &mut future => return Some(output),
                _ = self.graph.handle.shutdown_requested(), if self.awaits_shutdown => {
                    deadline = deadline.min(self.fit_into_shutdown());
                    continue;
                }
                () = sleep_until(deadline.min(self.next_notice)) => {}
            }
            let now = Instant::now();
            if now >= deadline {
                return None;
            }
            self.next_notice = now + SLOW_NOTICE_EVERY;
            let (subsystem, stage) = (self.graph.name(self.index), self.stage);
            let elapsed = now - self.began;
            self.graph.handle.emit(EventKind::HookSlow { subsystem, stage, elapsed });
        }
    }

    pub(super) fn failure(&self, cause: Cause) -> Failure {
        Failure::new(self.graph.name(self.index), self.stage, cause)
    }

    pub(super) fn timeout(&self) -> Failure {
        self.failure(Cause::Timeout(self.limit))
    }

    pub(super) fn end(&self, ending: &Ending) {
        let generation = lock(&self.graph.unit(self.index).recovery).generation;
        self.graph.handle.emit(EventKind::HookEnded {
            subsystem: self.graph.name(self.index),
            stage: self.stage,
            outcome: match ending {
                Ending::Succeeded => HookOutcome::Succeeded,
                Ending::Failed(failure) => HookOutcome::Failed(failure.cause.clone()),
                Ending::Cancelled => HookOutcome::Cancelled,
                Ending::Disabled => HookOutcome::Disabled,
            },
            elapsed: self.began.elapsed(),
            longest_poll: self.longest_poll,
            generation,
            attempts: self.attempts,
        });
    }
}
