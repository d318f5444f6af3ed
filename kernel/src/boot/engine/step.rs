//! Times one stage of one subsystem, and tells the event stream about it.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::boot::state::settings::after;
use crate::boot::subsystem::hook_context::HookEnv;
use crate::error::{Cause, Failure, Stage};
use crate::event::{EventKind, HookOutcome};

const SLOW_NOTICE_EVERY: Duration = Duration::from_secs(5);

/// A [`HookOutcome`] with the whole failure.
pub(crate) enum Ending {
    Succeeded,
    Failed(Failure),
    Cancelled,
    Disabled,
}

/// A stage of one subsystem that is being timed and reported.
pub(crate) struct Step {
    pub(crate) env: HookEnv,
    pub(crate) stage: Stage,
    pub(crate) began: Instant,
    pub(crate) limit: Duration,
    next_notice: Instant,
    /// Part of a removal, which a shutdown's deadline cuts short once one is requested.
    awaits_cutoff: bool,
}

impl Step {
    /// `cutoff` is the end of the whole shutdown, if one is under way.
    pub(crate) fn begin(env: HookEnv, stage: Stage, cutoff: Option<Instant>) -> Self {
        let descriptor = env.unit().descriptor;
        env.emit(EventKind::HookBegan { subsystem: descriptor.name, stage });
        let began = Instant::now();
        let own = env.graph.settings.limit(descriptor, stage);
        let limit = cutoff.map_or(own, |cutoff| own.min(cutoff - began));
        let awaits_cutoff = cutoff.is_none() && matches!(stage, Stage::Drain | Stage::Discard);
        Self { env, stage, began, limit, next_notice: began + SLOW_NOTICE_EVERY, awaits_cutoff }
    }

    pub(crate) fn deadline(&self) -> Instant {
        after(self.began, self.limit)
    }

    /// Awaits `future` until `deadline`, saying now and then what is being waited for.
    pub(crate) async fn wait<F: Future>(
        &mut self,
        mut deadline: Instant,
        future: F,
    ) -> Option<F::Output> {
        let mut future = std::pin::pin!(future);
        loop {
            let graph = &self.env.graph;
            tokio::select! {
                biased;
                output = &mut future => return Some(output),
                _ = graph.handle.shutdown_requested(), if self.awaits_cutoff => {
                    let cutoff = graph.handle.cutoff(&graph.settings);
                    self.awaits_cutoff = false;
                    self.limit = self.limit.min(cutoff - self.began);
                    deadline = deadline.min(cutoff);
                    continue;
                }
                () = sleep_until(deadline.min(self.next_notice)) => {}
            }
            let now = Instant::now();
            if now >= deadline {
                return None;
            }
            self.next_notice = now + SLOW_NOTICE_EVERY;
            let (subsystem, stage) = (self.env.unit().descriptor.name, self.stage);
            self.env.emit(EventKind::HookSlow { subsystem, stage, elapsed: now - self.began });
        }
    }

    pub(crate) fn failure(&self, cause: Cause) -> Failure {
        Failure::new(self.env.unit().descriptor.name, self.stage, cause)
    }

    pub(crate) fn timeout(&self) -> Failure {
        self.failure(Cause::Timeout(self.limit))
    }

    pub(crate) fn end(&self, ending: &Ending, longest_poll: Duration) {
        self.env.emit(EventKind::HookEnded {
            subsystem: self.env.unit().descriptor.name,
            stage: self.stage,
            outcome: match ending {
                Ending::Succeeded => HookOutcome::Succeeded,
                Ending::Failed(failure) => HookOutcome::Failed(failure.cause.clone()),
                Ending::Cancelled => HookOutcome::Cancelled,
                Ending::Disabled => HookOutcome::Disabled,
            },
            elapsed: self.began.elapsed(),
            longest_poll,
        });
    }
}
