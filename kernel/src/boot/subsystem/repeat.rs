//! A task that runs more than once: after a failure, or on a timetable.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::task::Task;
use super::timetable::Timetable;
use crate::Result;
use crate::boot::Running;
use crate::boot::journal::task_span;
use crate::error::{Cause, human};
use crate::event::EventKind;
use crate::scope::{Scope, Stopping};
use crate::unwind::catch_panic;
use kernel_core::machine::{Budget, Restart};

/// A run is overdue after two periods, but no sooner than this: a short period only skips ticks.
const SOONEST_OVERDUE: Duration = Duration::from_secs(10);
/// A restarted task counts as recovered once it has run for twice as long as the run that failed,
/// within these bounds. Otherwise one that always fails after a while would look healthy.
const SHORTEST_RECOVERY: Duration = Duration::from_secs(1);
const LONGEST_RECOVERY: Duration = Duration::from_secs(60);

pub(super) type Call = Box<dyn FnMut(Stopping) -> Running + Send>;

/// When a task's function is called again.
#[derive(Debug, Default)]
pub(super) struct Repeat {
    pub(super) restart: Option<Restart>,
    pub(super) timetable: Option<Timetable>,
}

/// The runs of one task. Each `bool` that a method returns says whether there is another.
pub(super) struct Runs {
    task: Task,
    timetable: Option<Timetable>,
    budget: Option<Budget>,
    graceful: bool,
    stopping: Stopping,
    restarts: u32,
    /// How long the last run took.
    took: Duration,
    /// Health shows a problem for the task.
    degraded: bool,
}

impl Runs {
    pub(super) fn new(task: Task, repeat: Repeat, graceful: bool, stopping: Stopping) -> Self {
        let (timetable, budget) = (repeat.timetable, repeat.restart.map(Budget::new));
        let took = Duration::ZERO;
        Self { task, timetable, budget, graceful, stopping, restarts: 0, took, degraded: false }
    }

    /// Failures are reported here, so this returns `Ok`.
    pub(super) async fn run_all(mut self, mut call: Call) -> Result<()> {
        let mut goes_on = self.timetable.is_none() || self.next_tick().await;
        while goes_on {
            let began = Instant::now();
            let Some(outcome) = self.run_once(&mut call).await else { break };
            self.took = began.elapsed();
            goes_on = match outcome {
                Ok(()) => {
                    self.set_problem(None);
                    self.next_tick().await
                }
                Err(cause) => self.failed(cause).await,
            };
        }
        Ok(())
    }

    /// `None` if the run was dropped, because the process's job has ended.
    async fn run_once(&mut self, call: &mut Call) -> Option<Result<(), Cause>> {
        let (task, stopping) = (self.task.clone(), self.stopping.clone());
        let periodic = self.timetable.is_some();
        let mut span = task.env.span();
        if periodic {
            span = span.in_scope(|| task_span(&task.name));
        }
        // In a scope, so that all that a run forked has ended before the next begins.
        let run = async move |_: Scope| task.run(periodic, call(stopping)).await;
        let mut run = pin!(catch_panic(crate::scope(run)).instrument(span));
        let ended = tokio::select! {
            biased;
            ended = &mut run => ended,
            () = self.supervise() => return None,
        };
        Some(match ended {
            Ok(returned) => returned.map_err(Cause::error),
            Err(payload) => Err(Cause::caught(payload)),
        })
    }

    /// Keeps health up to date during a run. It returns only if the run is to be dropped.
    async fn supervise(&mut self) {
        let Some(period) = self.timetable.as_ref().map(Timetable::period) else {
            if self.degraded {
                sleep(self.took.saturating_mul(2).clamp(SHORTEST_RECOVERY, LONGEST_RECOVERY)).await;
                self.set_problem(None);
            }
            return pending().await;
        };
        let task = self.task.clone();
        let report_overdue = async {
            let elapsed = period.saturating_mul(2).max(SOONEST_OVERDUE);
            sleep(elapsed).await;
            let (subsystem, task) = (self.task.env.subsystem(), self.task.name.clone());
            self.task.env.emit(EventKind::TaskOverdue { subsystem, task, elapsed, period });
            self.set_problem(Some(format!("a run has not ended after {}", human(elapsed))));
            pending().await
        };
        tokio::select! {
            () = report_overdue => {}
            () = outlast_job(&task) => {}
        }
    }

    async fn failed(&mut self, cause: Cause) -> bool {
        let (failure, env) = (self.task.failure(cause), self.task.env.clone());
        let problem = failure.message.to_string();
        let Some(budget) = &mut self.budget else {
            env.emit(EventKind::Failed { failure, fatal: false });
            self.set_problem(Some(problem));
            return self.next_tick().await;
        };
        if self.graceful && self.stopping.is_requested() {
            // It failed to wind up, and that may have lost work.
            env.fail(failure);
            return false;
        }
        if env.handle().is_shutting_down() {
            // It would have been restarted, so it does not spoil the exit code.
            env.tolerate(failure);
            return false;
        }
        let Some(delay) = budget.spend(Instant::now().into_std(), fastrand::f64()) else {
            env.fail(failure);
            return false;
        };

        self.restarts = self.restarts.saturating_add(1);
        env.emit(EventKind::TaskRestarting {
            subsystem: env.subsystem(),
            task: self.task.name.clone(),
            restarts: self.restarts,
            delay,
            cause: failure.cause.clone(),
            message: problem.clone(),
        });
        self.set_problem(Some(problem));
        drop(failure);
        tokio::select! {
            biased;
            _ = env.handle().shutdown_requested() => false,
            () = self.stopping.requested() => false,
            () = sleep(delay) => true,
        }
    }

    async fn next_tick(&mut self) -> bool {
        let Some(timetable) = &mut self.timetable else { return false };
        tokio::select! {
            biased;
            () = self.stopping.requested() => false,
            () = job_ended(&self.task) => false,
            () = timetable.tick(self.task.env.settings()) => true,
            () = self.task.run_is_wanted() => true,
        }
    }

    fn set_problem(&mut self, problem: Option<String>) {
        if std::mem::replace(&mut self.degraded, problem.is_some()) || self.degraded {
            self.task.env.set_problem(self.task.name.clone(), problem);
        }
    }
}

/// Never ends in a service, whose periodic work goes on until its subsystem's turn to stop.
async fn job_ended(task: &Task) {
    if !task.env.settings().is_job {
        return pending().await;
    }
    task.env.handle().shutdown_requested().await;
}

/// Ends, with a warning, once a run has had its time after the job. That is a little before any
/// deadline of the shutdown, where it would fail a job that has succeeded.
async fn outlast_job(task: &Task) {
    job_ended(task).await;
    let limit = task.env.stop_timeout().min(task.env.settings().shutdown_timeout / 4 * 3) / 10 * 9;
    sleep(limit).await;
    let cause = anyhow!("its run was dropped {} after the job had ended", human(limit));
    task.env.emit(EventKind::Failed { failure: task.failure(Cause::error(cause)), fatal: false });
}
