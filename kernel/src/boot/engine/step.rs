//! Times one stage of a subsystem's stop, and tells the event stream about it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use kernel_core::machine::{Reserve, SLOW_NOTICE_PERIOD};
use tokio::time::{Instant, sleep_until};

use crate::boot::state::graph::Graph;
use crate::boot::state::settings::after;
use crate::error::{Cause, Failure, Stage};
use crate::event::{EventKind, HookOutcome};

pub(super) struct Step {
    pub(super) graph: Arc<Graph>,
    pub(super) index: usize,
    pub(super) stage: Stage,
    pub(super) began: Instant,
    pub(super) limit: Duration,
    pub(super) longest_poll: Duration,
    next_notice: Instant,
    /// A shutdown has cut its limit to what that has time for.
    fitted: bool,
}

impl Step {
    pub(super) fn begin(graph: &Arc<Graph>, index: usize, stage: Stage) -> Self {
        graph.emit(EventKind::HookBegan { subsystem: graph.name(index), stage });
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
            next_notice: began + SLOW_NOTICE_PERIOD,
            fitted: false,
        };
        if graph.cutoff.initialized() {
            step.fit_into_shutdown(step.deadline());
        }
        step
    }

    /// Returns `until`, or the latest that the shutdown lets this step end.
    fn fit_into_shutdown(&mut self, until: Instant) -> Instant {
        let bound = if self.stage == Stage::Drain { Reserve::drain_end } else { Reserve::step_end };
        let end = self.graph.fit(until.max(self.deadline()), bound);
        self.limit = self.limit.min(end - self.began);
        self.fitted = true;
        until.min(end)
    }

    pub(super) fn deadline(&self) -> Instant {
        after(self.began, self.limit)
    }

    /// Awaits `future` until `deadline`, saying now and then what is being waited for.
    pub(super) async fn wait<F: Future>(
        &mut self,
        deadline: Instant,
        future: F,
    ) -> Option<F::Output> {
        let mut future = pin!(future);
        if let Poll::Ready(output) =
            std::future::poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await
        {
            return Some(output);
        }
        // Boxed, so that a stop is small until it has to wait.
        Box::pin(self.wait_long(deadline, future)).await
    }

    async fn wait_long<F: Future>(
        &mut self,
        mut deadline: Instant,
        mut future: Pin<&mut F>,
    ) -> Option<F::Output> {
        loop {
            tokio::select! {
                biased;
                output = &mut future => return Some(output),
                _ = self.graph.cutoff.wait(), if !self.fitted => {
                    deadline = self.fit_into_shutdown(deadline);
                    continue;
                }
                () = sleep_until(deadline.min(self.next_notice)) => {}
            }
            let now = Instant::now();
            if now >= deadline {
                return None;
            }
            self.next_notice = now + SLOW_NOTICE_PERIOD;
            let (subsystem, stage) = (self.graph.name(self.index), self.stage);
            self.graph.emit(EventKind::HookSlow { subsystem, stage, elapsed: now - self.began });
        }
    }

    pub(super) fn failure(&self, cause: Cause) -> Failure {
        Failure::new(self.graph.name(self.index), self.stage, cause)
    }

    pub(super) fn timeout(&self) -> Failure {
        self.failure(Cause::Timeout(self.limit))
    }

    pub(super) fn end(&self, generation: u64, failure: Option<&Failure>) {
        self.graph.emit(EventKind::HookEnded {
            subsystem: self.graph.name(self.index),
            stage: self.stage,
            outcome: failure
                .map_or(HookOutcome::Succeeded, |it| HookOutcome::Failed(it.cause.clone())),
            elapsed: self.began.elapsed(),
            longest_poll: self.longest_poll,
            generation,
            attempts: 1,
        });
    }
}
