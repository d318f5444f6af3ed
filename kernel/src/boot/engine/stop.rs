//! One subsystem's turn to stop: its tasks end, its last hook runs, and its value is dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kernel_core::machine::{Input, Outcome, StopReason};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};

use super::dispose::dispose;
use super::hook::{self, Returned};
use super::step::Step;
use crate::boot::state::epoch::Epoch;
use crate::boot::state::graph::Graph;
use crate::boot::subsystem::env::HookEnv;
use crate::boot::subsystem::hooks::{ConstructedHooks, Form, StopTakes};
use crate::boot::{CANCEL_GRACE, lock};
use crate::context::{Closed, Value};
use crate::error::{Cause, Failure, Stage};
use crate::event::EventKind;
use crate::scope::Owner;

/// How long a clone of a subsystem may linger before it counts as leaked, when nothing but the
/// order of destructors is at stake.
const LINGER: Duration = Duration::from_millis(100);

pub(super) struct Teardown {
    graph: Arc<Graph>,
    index: usize,
    epoch: Arc<Epoch>,
    generation: u64,
    reason: StopReason,
    started: bool,
    /// Something outlasted the drain, so there is no point in waiting for it again.
    stuck: bool,
}

impl Teardown {
    pub(super) fn new(
        graph: &Arc<Graph>,
        index: usize,
        generation: u64,
        reason: StopReason,
        started: bool,
    ) -> Self {
        let (graph, epoch) = (graph.clone(), graph.unit(index).epoch());
        Self { graph, index, epoch, generation, reason, started, stuck: false }
    }

    /// Tells the machine of each failure, and of the end.
    pub(super) async fn run(mut self) {
        let (graph, epoch, index) = (self.graph.clone(), self.epoch.clone(), self.index);
        let form = Form::of(graph.unit(index).descriptor);
        if let Some(inbound) = epoch.inbound.get() {
            // With a deadline of its own, so that a stuck request takes no time from the tasks.
            let mut step = Step::unannounced(&graph, index, Stage::Drain);
            let failure = self.drain(&mut step, inbound, inbound, true).await;
            self.report(failure);
        }
        if epoch.tasks.get().is_some() || !epoch.work.is_idle() {
            // The tasks of a constructor that failed have nothing to wind up for.
            let graceful = matches!(form, Form::Long(_)) || epoch.has_value();
            let mut step = self.begin(Stage::Drain);
            let failure = self.drain(&mut step, epoch.tasks(), &epoch.work, graceful).await;
            self.stuck = failure.is_some() && !epoch.work.is_idle();
            self.end(&step, failure);
        }
        match form {
            Form::Constructed(hooks) if epoch.has_value() => self.stop_constructed(hooks).await,
            _ => self.stop_long().await,
        }

        graph.slots.close(index, self.closed());
        // A removed subsystem whose value is still out may yet have its `discard`.
        let stuck =
            self.reason != StopReason::Shutdown && (!epoch.work.is_idle() || epoch.has_value());
        if !stuck {
            epoch.owner.cancel();
        }
        graph.send(Input::Stopped { index, stuck });
    }

    fn closed(&self) -> Closed {
        match self.reason {
            StopReason::Shutdown | StopReason::Restart => Closed::Stopped,
            StopReason::Retry | StopReason::Failed => Closed::Failed,
            StopReason::Disabled => Closed::Disabled,
        }
    }

    /// The attempts of a constructor are all within one `start`, so clearing one away has no events.
    fn begin(&self, stage: Stage) -> Step {
        let begin = if self.reason == StopReason::Retry { Step::unannounced } else { Step::begin };
        begin(&self.graph, self.index, stage)
    }

    fn end(&self, step: &Step, failure: Option<Failure>) {
        if self.reason != StopReason::Retry {
            step.end(self.generation, failure.as_ref());
        }
        self.report(failure);
    }

    fn report(&self, failures: impl IntoIterator<Item = Failure>) {
        for failure in failures {
            self.graph.send(Input::StopFailed { index: self.index, failure: failure.into() });
        }
    }

    /// Ends `tasks`, and waits until nothing is left below `all`.
    async fn drain(
        &self,
        step: &mut Step,
        tasks: &Owner,
        all: &Owner,
        graceful: bool,
    ) -> Option<Failure> {
        let stuck = |step: &Step| Failure {
            stuck: Some(self.epoch.owner.tree().to_string().into()),
            ..step.timeout()
        };
        let mut failure = None;
        if !graceful {
            tasks.cancel();
        }
        tasks.signal();
        if graceful && step.wait(step.deadline(), tasks.graceful_ended()).await.is_none() {
            failure = Some(stuck(step));
        }
        tasks.cancel();
        if step.wait(step.deadline().max(self.grace(step)), all.drained()).await.is_none() {
            failure = Some(stuck(step));
        }
        failure
    }

    /// How long cancelled tasks have to be dropped. It leaves the last hook its time.
    fn grace(&self, step: &Step) -> Instant {
        let grace = self.graph.grace();
        if step.stage != Stage::Drain || self.out_of_time() {
            return grace;
        }
        self.graph.fit(grace, |mut reserve| {
            reserve.waiting += 1;
            reserve.pause_end() + reserve.margin()
        })
    }

    async fn end_lasting_tasks(&self, step: &mut Step, graceful: bool) -> Option<Failure> {
        let tasks = self.epoch.lasting.get()?;
        self.drain(step, tasks, tasks, graceful).await
    }

    fn out_of_time(&self) -> bool {
        self.graph.cutoff.get().is_some_and(|&cutoff| Instant::now() >= cutoff)
    }

    /// Runs the last hook, or reports that the shutdown has no time left for it.
    async fn last_hook(&self, step: &mut Step, value: &mut Option<Value>) -> Option<Failure> {
        if self.out_of_time() {
            return Some(step.failure(Cause::Timeout(self.graph.settings.shutdown_timeout)));
        }
        let (graph, (sender, mut ended)) = (self.graph.clone(), oneshot::channel());
        let env = HookEnv::new(graph.clone(), self.index, self.epoch.clone());
        hook::spawn(env, step.stage, value.take(), move |returned| {
            sender.send(returned).unwrap_or_else(|late| log_late(&graph, late));
        });
        let Some(returned) = step.wait(step.deadline(), &mut ended).await else {
            // It is dropped, so that it is gone before the next hook begins.
            self.epoch.interrupt_hook();
            let late = timeout_at(self.graph.grace(), ended).await.ok().and_then(Result::ok);
            // A hook that could not even be dropped has been inside one poll for the whole grace.
            step.longest_poll = late.as_ref().map_or(CANCEL_GRACE, |late| late.longest_poll);
            late.into_iter().for_each(|late| log_late(&self.graph, late));
            return Some(step.timeout());
        };
        let Returned { outcome, at, longest_poll } = returned.ok()?;
        step.longest_poll = longest_poll;
        match outcome {
            Outcome::Failed(failure) => Some(failure.get().clone()),
            Outcome::Succeeded if (at - step.began).max(longest_poll) > step.limit => {
                Some(step.timeout())
            }
            _ => None,
        }
    }

    /// The hook's task is on its way out, and so is what it forked.
    async fn wait_for_hook(&self) {
        if !self.epoch.work.is_idle() {
            self.epoch.work.cancel();
            if !self.stuck {
                let _ = timeout_at(self.graph.grace(), self.epoch.work.drained()).await;
            }
        }
    }

    /// Also clears up after a constructor that gave no value.
    async fn stop_long(&mut self) {
        let (graph, epoch, index) = (self.graph.clone(), self.epoch.clone(), self.index);
        let stage = if self.started { Stage::Stop } else { Stage::Discard };
        let had_value = epoch.has_value();
        let mut step = None;
        if had_value {
            let step = step.insert(self.begin(stage));
            let failure = self.last_hook(step, &mut None).await;
            self.end(step, failure);
            self.wait_for_hook().await;
        }

        let instance = had_value.then(|| epoch.take_instance()).flatten();
        let contributions = epoch.take_contributions();
        // Other contexts wait for the end, where they are all dropped in one go.
        let context = (index > graph.first_constructed && epoch.work.is_idle())
            .then(|| graph.slots.get(index).is_some());
        let leftovers = instance.is_some() || !contributions.is_empty();
        if epoch.lasting.get().is_none() && !leftovers && context != Some(true) {
            return;
        }
        let step = step.get_or_insert_with(|| Step::unannounced(&graph, index, stage));
        let mut failures = Vec::from_iter(self.end_lasting_tasks(step, had_value).await);
        if leftovers {
            failures.extend(dispose(step, &epoch, (instance, contributions)).await);
        }
        if context == Some(true) {
            failures.extend(dispose(step, &epoch, graph.slots.release(index, self.closed())).await);
        }
        self.report(failures);
    }

    async fn stop_constructed(&mut self, hooks: &ConstructedHooks) {
        let (graph, epoch, index) = (self.graph.clone(), self.epoch.clone(), self.index);
        let mut step = self.begin(Stage::Stop);
        let mut failures = Vec::new();
        let owned = hooks.stop_takes == StopTakes::Ownership;
        if !owned
            && (hooks.stop_takes == StopTakes::Clone || !graph.settings.interceptors.is_empty())
        {
            failures.extend(self.last_hook(&mut step, &mut graph.slots.get(index)).await);
            self.wait_for_hook().await;
        }
        if !owned {
            failures.extend(self.end_lasting_tasks(&mut step, true).await);
        }

        // These often hold a clone of the value.
        let contributions = epoch.take_contributions();
        if !contributions.is_empty() {
            failures.extend(dispose(&mut step, &epoch, contributions).await);
        }
        let mut value = graph.slots.release(index, self.closed());
        lock(&epoch.held).constructed = false;
        if let Some(value) = &value {
            self.wait_for_clones(&mut step, value, owned).await;
        }

        if owned {
            failures.extend(self.last_hook(&mut step, &mut value).await);
            self.wait_for_hook().await;
            failures.extend(self.end_lasting_tasks(&mut step, true).await);
        }
        if value.is_some() && hooks.needs_drop {
            failures.extend(dispose(&mut step, &epoch, value).await);
        }
        let mut failures = failures.into_iter();
        self.end(&step, failures.next());
        self.report(failures);
    }

    /// A request in flight may hold a clone for a moment. One that stays is a leak.
    async fn wait_for_clones(&self, step: &mut Step, value: &Value, owned: bool) {
        if Arc::strong_count(value) == 1 {
            return;
        }
        let graph = &self.graph;
        let ending = self.reason == StopReason::Shutdown;
        let limit = match (ending && !owned, graph.leaked.load(Ordering::Relaxed)) {
            // Half, so that the `#[stop]` still has time.
            (false, _) => CANCEL_GRACE.min((step.deadline() - Instant::now()) / 2),
            (true, false) => LINGER,
            (true, true) => Duration::ZERO,
        };
        let until = step.deadline().min(Instant::now() + limit);
        // An `Arc` has no way to tell when it becomes unique.
        let unique = async {
            while Arc::strong_count(value) > 1 {
                sleep(Duration::from_millis(1)).await;
            }
        };
        step.wait(until, unique).await;
        let clones = Arc::strong_count(value) - 1;
        if clones > 0 {
            graph.leaked.fetch_or(ending, Ordering::Relaxed);
            graph.emit(EventKind::Leaked { subsystem: graph.name(self.index), clones });
        }
    }
}

fn log_late(graph: &Graph, late: Returned) {
    if let Outcome::Failed(failure) = late.outcome {
        graph.log_late(&failure);
    }
}
