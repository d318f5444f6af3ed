//! A subsystem's task while it runs: what is reported about it, and what its end means.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tracing::Level;

use super::task_env::TaskEnv;
use crate::Result;
use crate::boot::Running;
use crate::boot::state::settings::Interceptor;
use crate::error::{Cause, Failure, Stage};
use crate::event::{BLOCKING_POLL, EventKind};
use crate::scope::TaskEnd;

#[derive(Clone)]
pub(super) struct Task {
    pub(super) env: TaskEnv,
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

    /// Completes if the test kit asks for a run ahead of its time.
    pub(super) async fn run_is_wanted(&self) {
        match &self.watcher {
            Some(watcher) => drop(watcher.wants_run().await),
            None => std::future::pending().await,
        }
    }

    pub(super) fn poll_watch(&self) -> impl FnMut(Duration) + Send + use<> {
        let this = self.clone();
        let mut record = BLOCKING_POLL;
        move |longest_poll| {
            if longest_poll >= record {
                record = longest_poll;
                let (subsystem, task) = (this.env.subsystem(), this.name.clone());
                this.env.emit(EventKind::TaskBlocked { subsystem, task, longest_poll });
            }
        }
    }

    /// An error or a panic is the subsystem's failure.
    pub(super) fn on_end(&self) -> impl FnOnce(TaskEnd<Result<()>>) + Send + use<> {
        let this = self.clone();
        move |end| {
            let cause = match end {
                TaskEnd::Returned(Err(error)) => Cause::error(error),
                TaskEnd::Panicked(payload) => Cause::caught(payload),
                TaskEnd::Cancelled if this.on_other_runtime && this.env.is_wanted() => {
                    Cause::error(anyhow!("the runtime that it was spawned on has shut down"))
                }
                TaskEnd::Returned(Ok(())) | TaskEnd::Cancelled => return,
            };
            this.env.fail(this.failure(cause));
        }
    }

    /// Any end but `Ok` is logged. It is no event, since the log counts an event that repeats,
    /// and each of these is another piece of work that was not done.
    pub(super) fn on_background_end(&self) -> impl FnOnce(TaskEnd<Result<()>>) + Send + use<> {
        let this = self.clone();
        move |end| {
            let cause = match end {
                TaskEnd::Returned(Ok(())) => return,
                TaskEnd::Returned(Err(error)) => Cause::error(error),
                TaskEnd::Panicked(payload) => Cause::caught(payload),
                TaskEnd::Cancelled => {
                    Cause::error(anyhow!("dropped, as the subsystem has stopped"))
                }
            };
            this.env.handle().log(Level::ERROR, this.failure(cause).to_string());
        }
    }

    pub(super) fn failure(&self, cause: Cause) -> Failure {
        let failure = Failure::new(self.env.subsystem(), Stage::Task, cause);
        self.env.own(Failure { task: Some(self.name.clone()), ..failure })
    }
}
