//! Tasks that belong to a subsystem.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::hook_context::HookEnv;
use super::polling::timed;
use crate::Result;
use crate::boot::state::graph::Graph;
use crate::boot::state::restart::{Budget, Restart};
use crate::context::Viewer;
use crate::error::{Cause, Failure, Stage};
use crate::event::{BLOCKING_POLL, EventKind};
use crate::scope::{Stopping, TaskEnd, TaskSpec};
use crate::unwind::catch_panic;

/// Spawns tasks that one subsystem owns, from [`Start::spawner`](crate::Start::spawner).
///
/// Such a task sees the subsystem's contexts and span, and has ended before its `stop` runs.
/// Returning `Ok` is fine. An error or a panic shuts the kernel down with that cause; under
/// [`Degrade`](crate::FailurePolicy::Degrade) it only marks an optional subsystem as degraded.
///
/// A task spawned while the subsystem is draining sees the signal and is awaited. One spawned after
/// its tasks were cancelled never runs. Every method panics outside a tokio runtime.
#[derive(Clone)]
pub struct Spawner {
    /// Weak, because the graph holds contexts, and a context may hold this.
    graph: Weak<Graph>,
    index: usize,
    subsystem: &'static str,
}

/// A task that is about to be spawned.
#[derive(Clone)]
struct Task {
    env: HookEnv,
    name: Arc<str>,
}

impl Spawner {
    pub(crate) fn new(env: &HookEnv) -> Self {
        // The teardown drains only subsystems that have asked for tasks.
        env.unit().tasks();
        let subsystem = env.unit().descriptor.name;
        Self { graph: Arc::downgrade(&env.graph), index: env.index, subsystem }
    }

    /// Spawns a task that is dropped, at an await, when the subsystem stops.
    #[track_caller]
    pub fn spawn(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let Some((this, spec)) = self.prepare(name.into()) else { return };
        this.env.unit().tasks().spawn(spec, timed(task, this.poll_watch()), this.on_end());
    }

    /// Spawns a task that is signalled when the subsystem stops, and awaited until its
    /// `stop_timeout`. One that takes longer is dropped, and that is a failure.
    #[track_caller]
    pub fn spawn_graceful<F>(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl FnOnce(Stopping) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let Some((this, spec)) = self.prepare(name.into()) else { return };
        let watch = this.poll_watch();
        let task = |stopping| timed(async move { task(stopping).await }, watch);
        this.env.unit().tasks().spawn_graceful(spec, task, this.on_end());
    }

    /// Runs `work` on the blocking pool. It cannot be dropped, so it should poll
    /// [`Stopping::is_requested`]. Work that outlasts the `stop_timeout` is a failure.
    #[track_caller]
    pub fn spawn_blocking(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl FnOnce(Stopping) -> Result<()> + Send + 'static,
    ) {
        let Some((this, spec)) = self.prepare(name.into()) else { return };
        this.env.unit().tasks().spawn_blocking(spec, work, this.on_end());
    }

    /// Like [`spawn`](Self::spawn), but an error or a panic calls `task` again after a backoff.
    ///
    /// All that an attempt forked has ended before the next begins. A failure past the limit of
    /// `restart` is the subsystem's. Nothing restarts once a shutdown has been requested.
    #[track_caller]
    pub fn spawn_supervised<F>(
        &self,
        name: impl Into<Cow<'static, str>>,
        restart: Restart,
        task: impl FnMut() -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let Some((this, spec)) = self.prepare(name.into()) else { return };
        let supervisor = timed(this.clone().supervise(restart, task), this.poll_watch());
        this.env.unit().tasks().spawn(spec, supervisor, this.on_end());
    }

    #[track_caller]
    fn prepare(&self, name: Cow<'static, str>) -> Option<(Task, TaskSpec)> {
        let env = HookEnv { graph: self.graph.upgrade()?, index: self.index };
        let task = Task { name: Arc::from(&*name), env };
        let spec = TaskSpec {
            name,
            location: Location::caller(),
            bindings: task.env.graph.slots.view(Viewer::Started(self.index)),
            span: task.env.unit().span.clone(),
        };
        Some((task, spec))
    }
}

impl Task {
    fn subsystem(&self) -> &'static str {
        self.env.unit().descriptor.name
    }

    fn poll_watch(&self) -> impl FnMut(Duration) + Send + use<> {
        let this = self.clone();
        let mut record = BLOCKING_POLL;
        move |longest_poll| {
            if longest_poll >= record {
                record = longest_poll;
                let (subsystem, task) = (this.subsystem(), this.name.clone());
                this.env.emit(EventKind::TaskBlocked { subsystem, task, longest_poll });
            }
        }
    }

    fn on_end(&self) -> impl FnOnce(TaskEnd<Result<()>>) + Send + use<> {
        let this = self.clone();
        move |end| match end {
            TaskEnd::Returned(Ok(())) | TaskEnd::Cancelled => {}
            TaskEnd::Returned(Err(error)) => this.fail(Cause::error(error)),
            TaskEnd::Panicked(payload) => this.fail(Cause::panic(&*payload)),
        }
    }

    fn failure(&self, cause: Cause) -> Failure {
        let failure = Failure::new(self.subsystem(), Stage::Task, cause);
        Failure { task: Some(self.name.clone()), ..failure }
    }

    fn fail(&self, cause: Cause) {
        self.env.graph.task_failed(self.env.index, self.failure(cause));
    }

    async fn supervise<F>(self, restart: Restart, mut task: impl FnMut() -> F + Send) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut budget = Budget::new(restart);
        let mut restarts = 0u32;
        loop {
            let task = &mut task;
            let cause = match catch_panic(crate::scope(async move |_| task().await)).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error)) => Cause::error(error),
                Err(payload) => Cause::panic(&*payload),
            };
            if self.env.graph.handle.is_shutting_down() {
                // It would have been restarted, so it does not spoil the exit code.
                self.env.graph.handle.report(self.failure(cause), false);
                return Ok(());
            }
            let Some(delay) = budget.spend(Instant::now()) else {
                self.fail(cause);
                return Ok(());
            };
            restarts = restarts.saturating_add(1);
            let (subsystem, task) = (self.subsystem(), self.name.clone());
            self.env.emit(EventKind::TaskRestarting { subsystem, task, restarts, delay, cause });
            tokio::select! {
                biased;
                _ = self.env.graph.handle.shutdown_requested() => return Ok(()),
                () = sleep(delay) => {}
            }
        }
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.subsystem).finish()
    }
}
