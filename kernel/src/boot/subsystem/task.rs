//! A subsystem's task while it runs: its failures, its restarts and its period.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::time::{Instant, sleep, sleep_until};

use super::env::HookEnv;
use crate::Result;
use crate::boot::state::restart::{Budget, Restart};
use crate::boot::state::settings::{Interceptor, after};
use crate::boot::{Running, lock};
use crate::error::{Cause, Failure, Stage};
use crate::event::{BLOCKING_POLL, EventKind};
use crate::scope::{Stopping, TaskEnd};
use crate::unwind::catch_panic;

/// When a task's function is called again.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Repeat {
    pub(super) restart: Option<Restart>,
    pub(super) period: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct Task {
    pub(super) env: HookEnv,
    pub(super) name: Arc<str>,
    pub(super) on_other_runtime: bool,
    /// The part of the test kit that has a fault for it.
    pub(super) watcher: Option<Arc<dyn Interceptor>>,
}

impl Task {
    /// One run. It is boxed, so that users' builds compile tokio's task once and not for each.
    pub(super) fn run(&self, periodic: bool, run: Running) -> Running {
        match &self.watcher {
            Some(watcher) => watcher.around_run(periodic, run),
            None => run,
        }
    }

    pub(super) fn poll_watch(&self) -> impl FnMut(Duration) + Send + use<> {
        let this = self.clone();
        let mut record = BLOCKING_POLL;
        move |longest_poll| {
            if longest_poll >= record {
                record = longest_poll;
                let (subsystem, task) = (this.env.name(), this.name.clone());
                this.env.emit(EventKind::TaskBlocked { subsystem, task, longest_poll });
            }
        }
    }

    pub(super) fn on_end(&self) -> impl FnOnce(TaskEnd<Result<()>>) + Send + use<> {
        let this = self.clone();
        move |end| {
            let cause = match end {
                TaskEnd::Returned(Err(error)) => Cause::error(error),
                TaskEnd::Panicked(payload) => Cause::caught(payload),
                TaskEnd::Cancelled if this.lost_its_runtime() => {
                    Cause::error(anyhow!("the runtime that it was spawned on has shut down"))
                }
                TaskEnd::Returned(Ok(())) | TaskEnd::Cancelled => return,
            };
            this.fail(this.failure(cause));
        }
    }

    /// For a task that was cancelled: whether that was not the kernel's doing.
    fn lost_its_runtime(&self) -> bool {
        let env = &self.env;
        self.on_other_runtime && env.life.is_wanted() && !env.graph.handle.is_shutting_down()
    }

    fn failure(&self, cause: Cause) -> Failure {
        let failure = Failure::new(self.env.name(), Stage::Task, cause);
        Failure { task: Some(self.name.clone()), ..failure }
    }

    fn fail(&self, failure: Failure) {
        self.env.graph.task_failed(self.env.index, &self.env.life, failure);
    }

    /// Calls `call` for as long as `repeat` says. Failures are reported here, so this returns `Ok`.
    pub(super) async fn repeat(
        self,
        repeat: Repeat,
        graceful: bool,
        stopping: Stopping,
        mut call: Box<dyn FnMut(Stopping) -> Running + Send>,
    ) -> Result<()> {
        let mut runs = Runs::new(self, repeat, graceful, stopping);
        loop {
            let (call, stopping) = (&mut call, runs.stopping.clone());
            let task = &runs.task;
            let run = async move |_: crate::scope::Scope| {
                task.run(repeat.period.is_some(), call(stopping)).await
            };
            // In a scope, so that all that a run forked has ended before the next begins.
            let goes_on = match catch_panic(crate::scope(run)).await {
                Ok(Ok(())) => runs.succeeded().await,
                Ok(Err(error)) => runs.failed(Cause::error(error)).await,
                Err(payload) => runs.failed(Cause::caught(payload)).await,
            };
            if !goes_on {
                return Ok(());
            }
        }
    }
}

/// What happens between the runs of a task. Each `bool` says whether there is another.
struct Runs {
    task: Task,
    repeat: Repeat,
    graceful: bool,
    stopping: Stopping,
    budget: Option<Budget>,
    restarts: u32,
    /// When the latest run was due.
    tick: Instant,
    /// Health shows it as failing.
    failing: bool,
}

impl Runs {
    fn new(task: Task, repeat: Repeat, graceful: bool, stopping: Stopping) -> Self {
        let (budget, tick) = (repeat.restart.map(Budget::new), Instant::now());
        Self { task, repeat, graceful, stopping, budget, restarts: 0, tick, failing: false }
    }

    async fn succeeded(&mut self) -> bool {
        self.show(None);
        self.next_tick().await
    }

    async fn failed(&mut self, cause: Cause) -> bool {
        let (failure, graph) = (self.task.failure(cause), self.task.env.graph.clone());
        let Some(budget) = &mut self.budget else {
            graph.mention(failure.clone());
            self.show(Some(&failure));
            return self.next_tick().await;
        };
        if self.graceful && self.stopping.is_requested() {
            // It failed to wind up, and that may have lost work.
            self.task.fail(failure);
            return false;
        }
        if graph.handle.is_shutting_down() {
            // It would have been restarted, so it does not spoil the exit code.
            graph.handle.report(failure, false);
            return false;
        }
        let Some(delay) = budget.spend(Instant::now()) else {
            self.task.fail(failure);
            return false;
        };

        self.restarts = self.restarts.saturating_add(1);
        self.task.env.emit(EventKind::TaskRestarting {
            subsystem: self.task.env.name(),
            task: self.task.name.clone(),
            restarts: self.restarts,
            delay,
            cause: failure.cause.clone(),
            message: failure.message.to_string(),
        });
        // Nothing else would ever tell that such a task does not work.
        if self.repeat.restart.is_some_and(Restart::never_gives_up) {
            self.show(Some(&failure));
        }
        drop(failure);
        tokio::select! {
            biased;
            _ = graph.handle.shutdown_requested() => return false,
            () = self.stopping.requested() => return false,
            () = sleep(delay) => {}
        }
        self.show(None);
        true
    }

    async fn next_tick(&mut self) -> bool {
        let Some(period) = self.repeat.period else { return false };
        let now = Instant::now();
        let into_period = (now - self.tick).as_nanos() % period.as_nanos();
        let into_period = Duration::from_nanos(into_period.try_into().unwrap_or(u64::MAX));
        self.tick = after(now, period - into_period);
        tokio::select! {
            biased;
            () = self.stopping.requested() => false,
            () = sleep_until(self.tick) => true,
        }
    }

    fn show(&mut self, failure: Option<&Failure>) {
        if std::mem::replace(&mut self.failing, failure.is_some()) || failure.is_some() {
            let problem = failure.map(|failure| failure.message.to_string());
            let (subsystem, task) = (self.task.env.name(), self.task.name.clone());
            // Under the lock, so that it cannot be taken for news of the next attempt.
            let progress = lock(&self.task.env.life.progress);
            if !progress.abandoned {
                self.task.env.emit(EventKind::TaskChanged { subsystem, task, problem });
            }
        }
    }
}
