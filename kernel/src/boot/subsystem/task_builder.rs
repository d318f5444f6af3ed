//! Describes a subsystem's task, and spawns it.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use kernel_scope::internal::problem;
use tokio::runtime;

use super::polling::timed;
use super::repeat::{Call, Repeat, Runs};
use super::task::Task;
use super::task_env::WeakEnv;
use super::timetable::Timetable;
use crate::Restart;
use crate::Result;
use crate::boot::Running;
use crate::boot::journal::task_span;
use crate::context::Bindings;
use crate::scope::{Owner, Stopping, TaskSpec};

/// A task of a subsystem, before it is spawned. From [`Start::task`](crate::Start::task) or
/// [`Spawner::task`](crate::Spawner::task).
///
/// The task sees the subsystem's contexts and span. Returning `Ok` is fine; an error or a panic is a
/// failure of the subsystem, unless [`restart`](Self::restart) or [`every`](Self::every) runs the
/// task again.
///
/// ```
/// use std::time::Duration;
/// use kernel::Restart;
/// use kernel::prelude::*;
///
/// struct Outbox;
///
/// #[subsystem]
/// impl Outbox {
///     fn new(cx: &Start<Self>) -> Self {
///         cx.task("sweep").every(Duration::from_secs(60)).spawn(|| async { Ok(()) });
///         cx.task("deliver").restart(Restart::forever()).spawn_graceful(|stopping| async move {
///             stopping.requested().await;
///             Ok(())
///         });
///         Self
///     }
/// }
/// ```
#[must_use = "a task runs only once it is spawned"]
pub struct TaskBuilder {
    home: WeakEnv,
    name: Cow<'static, str>,
    location: &'static Location<'static>,
    runtime: Option<runtime::Handle>,
    outlives_stop: bool,
}

impl TaskBuilder {
    #[track_caller]
    pub(super) fn new(home: WeakEnv, name: Cow<'static, str>) -> Self {
        Self { home, name, location: Location::caller(), runtime: None, outlives_stop: false }
    }

    /// Runs the task on another runtime, which needs timers if the task repeats. If that runtime
    /// shuts down first, the task has failed.
    pub fn on(mut self, runtime: runtime::Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// Ends the task after the subsystem's `stop` instead of before it. This is for a connection
    /// driver that `stop` still needs.
    pub fn outlives_stop(mut self) -> Self {
        self.outlives_stop = true;
        self
    }

    /// Runs the task again after an error or a panic. A failure past the limit of `restart` is the
    /// subsystem's. Nothing restarts once a shutdown has been requested.
    ///
    /// The subsystem is degraded from the failure until a run has lasted twice as long as the one
    /// that failed: at least a second, and at most a minute.
    pub fn restart(self, restart: Restart) -> RepeatingTaskBuilder {
        RepeatingTaskBuilder { task: self, repeat: Repeat::default() }.restart(restart)
    }

    /// Runs the task at once and then on this period. Runs never overlap, and a tick that passes
    /// during one is skipped. A failed run is logged, shown in health, and followed by the next. A
    /// run in flight when the subsystem stops is awaited until the `stop_timeout`.
    ///
    /// A run that has lasted two periods, and at least 10 s, is logged and makes the subsystem
    /// degraded. It is not cancelled.
    ///
    /// Under [`main_job`](crate::Builder::main_job), no run begins once the job has ended. One in
    /// flight is dropped just before the `stop_timeout`, with a warning, and fails nothing.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn every(self, period: Duration) -> RepeatingTaskBuilder {
        RepeatingTaskBuilder { task: self, repeat: Repeat::default() }.every(period)
    }

    /// Runs the task at the times of `schedule`, and otherwise as [`every`](Self::every) does.
    /// Needs the `cron` feature.
    ///
    /// It follows the wall clock, and notices a jump within 30 s. A jump forward over any number
    /// of times makes one run, and a jump back does not repeat the latest run. A time that passes
    /// during a run, or while the subsystem is down, is skipped. Every process runs it.
    #[cfg(feature = "cron")]
    pub fn cron(self, schedule: crate::Cron) -> RepeatingTaskBuilder {
        RepeatingTaskBuilder { task: self, repeat: Repeat::default() }.cron(schedule)
    }

    /// Spawns a task that is dropped, at an await, when the subsystem stops.
    pub fn spawn(self, task: impl Future<Output = Result<()>> + Send + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    fn spawn_boxed(self, task: Running) {
        let Some((this, owner, spec)) = self.prepare(true) else { return };
        owner.spawn(spec, timed(this.run(false, task), this.poll_watch()), this.on_end());
    }

    /// Spawns a task that is signalled when the subsystem stops, and awaited until its
    /// `stop_timeout`. One that takes longer is dropped, and that is a failure.
    pub fn spawn_graceful<F>(self, task: impl FnOnce(Stopping) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawn_graceful_boxed(Box::new(|stopping| Box::pin(task(stopping))));
    }

    fn spawn_graceful_boxed(self, task: Box<dyn FnOnce(Stopping) -> Running + Send>) {
        let Some((this, owner, spec)) = self.prepare(false) else { return };
        let (watch, on_end) = (this.poll_watch(), this.on_end());
        let task = |stopping| timed(async move { this.run(false, task(stopping)).await }, watch);
        owner.spawn_graceful(spec, task, on_end);
    }

    /// Runs `work` on the blocking pool. It cannot be dropped, so it should poll
    /// [`Stopping::is_requested`]. Work that outlasts the `stop_timeout` is a failure.
    pub fn spawn_blocking(self, work: impl FnOnce(Stopping) -> Result<()> + Send + 'static) {
        let Some((this, owner, spec)) = self.prepare(false) else { return };
        if this.watcher.is_some() {
            // No fault can reach into a thread, so a task of the same name fails in its place.
            let (name, location) = (spec.name.clone(), spec.location);
            let (bindings, span) = (spec.bindings.clone(), spec.span.clone());
            let run = this.run(false, Box::pin(async { Ok(()) }));
            owner.spawn(TaskSpec { name, location, bindings, span }, run, this.on_end());
        }
        owner.spawn_blocking(spec, work, this.on_end());
    }

    /// See [`Spawner::background`](crate::Spawner::background).
    pub(super) fn spawn_background(self, work: Running) {
        let Self { home, name, location, .. } = self;
        let Some(env) = home.upgrade() else {
            let subsystem = home.subsystem;
            return problem!(target: "kernel", ERROR, "`{subsystem}` has stopped, so `{name}` was dropped");
        };
        let owner = env.owner(false, false, None);
        let this = Task { env, name: Arc::from(&*name), on_other_runtime: false, watcher: None };
        let (bindings, span) = (Bindings::capture(), task_span(&name));
        let (work, on_end) = (timed(work, this.poll_watch()), this.on_background_end());
        owner.spawn_graceful(TaskSpec { name, location, bindings, span }, |_| work, on_end);
    }

    /// `None` once the kernel, or this generation of the subsystem, is gone.
    fn prepare(self, plain: bool) -> Option<(Task, Owner, TaskSpec)> {
        let Self { home, name, location, runtime, outlives_stop } = self;
        let env = home.upgrade()?;
        let on_other_runtime = runtime.is_some();
        let owner = env.owner(outlives_stop, plain, runtime);
        let (bindings, span) = (env.bindings(), env.span());
        let watcher = env.watcher(&name, location);
        let task = Task { env, name: Arc::from(&*name), on_other_runtime, watcher };
        Some((task, owner, TaskSpec { name, location, bindings, span }))
    }
}

impl fmt::Debug for TaskBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskBuilder").field(&self.home.subsystem).field(&self.name).finish()
    }
}

/// A [`TaskBuilder`] whose task may run more than once, and so is given as a function.
///
/// All that one run forked has ended before the next begins. With both `every` and `restart`, a
/// failed run is repeated after the backoff, without waiting for the next tick.
#[derive(Debug)]
#[must_use = "a task runs only once it is spawned"]
pub struct RepeatingTaskBuilder {
    task: TaskBuilder,
    repeat: Repeat,
}

impl RepeatingTaskBuilder {
    /// See [`TaskBuilder::on`].
    pub fn on(self, runtime: runtime::Handle) -> Self {
        Self { task: self.task.on(runtime), ..self }
    }

    /// See [`TaskBuilder::outlives_stop`].
    pub fn outlives_stop(self) -> Self {
        Self { task: self.task.outlives_stop(), ..self }
    }

    /// See [`TaskBuilder::restart`].
    pub fn restart(mut self, restart: Restart) -> Self {
        self.repeat.restart = Some(restart);
        self
    }

    /// See [`TaskBuilder::every`].
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn every(mut self, period: Duration) -> Self {
        let name = &self.task.name;
        assert!(!period.is_zero(), "the period of task `{name}` must be longer than zero");
        self.repeat.timetable = Some(Timetable::Every { period, due: None });
        self
    }

    /// See [`TaskBuilder::cron`]. It replaces a period.
    #[cfg(feature = "cron")]
    pub fn cron(mut self, schedule: crate::Cron) -> Self {
        self.repeat.timetable = Some(Timetable::Cron(super::cron::Occurrences::new(schedule)));
        self
    }

    /// Spawns the task. When the subsystem stops, a periodic run is awaited; any other is dropped.
    pub fn spawn<F>(self, mut task: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let graceful = self.repeat.timetable.is_some();
        self.spawn_boxed(graceful, Box::new(move |_| Box::pin(task())));
    }

    /// Spawns a task that is signalled when the subsystem stops, and awaited until its
    /// `stop_timeout`. It does not run again after the signal.
    pub fn spawn_graceful<F>(self, mut task: impl FnMut(Stopping) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawn_boxed(true, Box::new(move |stopping| Box::pin(task(stopping))));
    }

    fn spawn_boxed(self, graceful: bool, task: Call) {
        let outlives_stop = self.task.outlives_stop;
        let Some((this, owner, spec)) = self.task.prepare(!graceful) else { return };
        // A plain one hears it only between runs, so that none begins in vain.
        let signal = this.env.owner(outlives_stop, false, None).stopping();
        let (watch, on_end) = (this.poll_watch(), this.on_end());
        let runs =
            |stopping| timed(Runs::new(this, self.repeat, graceful, stopping).run_all(task), watch);
        if graceful {
            owner.spawn_graceful(spec, runs, on_end);
        } else {
            owner.spawn(spec, runs(signal), on_end);
        }
    }
}
