//! All that a task needs of the engine. The other files about tasks read none of its state.

use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::Duration;

use kernel_core::machine::Input;
use tokio::runtime;

use super::env::HookEnv;
use crate::boot::state::epoch::{Access, Epoch};
use crate::boot::state::graph::Graph;
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::{Interceptor, Settings};
use crate::context::{Bindings, Viewer};
use crate::error::{Failure, Stage};
use crate::event::EventKind;
use crate::scope::Owner;

/// The generation that a task will belong to. Weak, because its value may hold this.
#[derive(Clone)]
pub(super) struct WeakEnv {
    graph: Weak<Graph>,
    epoch: Weak<Epoch>,
    index: usize,
    pub(super) subsystem: &'static str,
}

impl WeakEnv {
    pub(super) fn of(env: &HookEnv) -> Self {
        // The teardown drains only subsystems that have asked for tasks.
        env.epoch.tasks();
        let (graph, epoch) = (Arc::downgrade(&env.graph), Arc::downgrade(&env.epoch));
        Self { graph, epoch, index: env.index, subsystem: env.name() }
    }

    /// `None` once the kernel, or this generation of the subsystem, is gone.
    pub(super) fn upgrade(&self) -> Option<TaskEnv> {
        Some(TaskEnv(HookEnv::new(self.graph.upgrade()?, self.index, self.epoch.upgrade()?)))
    }
}

/// One generation of a subsystem, as its tasks see it.
#[derive(Clone)]
pub(super) struct TaskEnv(HookEnv);

impl TaskEnv {
    pub(super) fn subsystem(&self) -> &'static str {
        self.0.name()
    }

    pub(super) fn span(&self) -> tracing::Span {
        self.0.graph.span(self.0.index)
    }

    /// Adds the key, if there is one, to a failure of this subsystem.
    pub(super) fn own(&self, failure: Failure) -> Failure {
        self.0.graph.own(failure)
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.0.graph.handle
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.0.graph.settings
    }

    pub(super) fn stop_timeout(&self) -> Duration {
        self.settings().limit(self.0.unit().descriptor, Stage::Drain)
    }

    /// Where a task is spawned: on `runtime`, or else on the kernel's. A `plain` one hears no signal.
    pub(super) fn owner(
        &self,
        outlives_stop: bool,
        plain: bool,
        runtime: Option<runtime::Handle>,
    ) -> Owner {
        let epoch = &self.0.epoch;
        let owner = match (outlives_stop, plain) {
            (true, _) => epoch.lasting(),
            (false, true) => epoch.plain_tasks(),
            (false, false) => epoch.tasks(),
        };
        owner.on(runtime.unwrap_or_else(|| self.0.graph.runtime.clone()))
    }

    pub(super) fn bindings(&self) -> Bindings {
        self.0.graph.view(Viewer::Task(self.0.index))
    }

    /// Tells every interceptor of a new task, and gives the first that wants to wrap its runs.
    pub(super) fn watcher(
        &self,
        task: &str,
        location: &'static Location<'static>,
    ) -> Option<Arc<dyn Interceptor>> {
        let all = self.settings().interceptors.iter();
        let watchers = all.filter(|each| each.watches_task(self.subsystem(), task, location));
        watchers.fold(None, |first, each| first.or(Some(each))).cloned()
    }

    /// Whether the kernel has no reason to cancel this generation's tasks.
    pub(super) fn is_wanted(&self) -> bool {
        self.0.epoch.access() < Access::Withdrawn && !self.handle().is_shutting_down()
    }

    pub(super) fn emit(&self, event: EventKind) {
        self.0.emit(event);
    }

    /// A task has failed for good, and so has the subsystem.
    pub(super) fn fail(&self, failure: Failure) {
        let (index, epoch) = (self.0.index, self.0.epoch.number);
        self.0.graph.send(Input::TaskFailed { index, epoch, failure: failure.into() });
    }

    /// A failure that the kernel's final error lists, if there is one, but that does not cause one.
    pub(super) fn tolerate(&self, failure: Failure) {
        self.0.graph.report(failure, false);
    }

    /// Makes the subsystem degraded for as long as `task` has a problem.
    pub(super) fn set_problem(&self, task: Arc<str>, problem: Option<String>) {
        if self.0.epoch.access() < Access::Withdrawn {
            self.emit(EventKind::TaskChanged { subsystem: self.subsystem(), task, problem });
        }
    }
}
