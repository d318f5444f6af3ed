//! One subsystem's turn to stop: its tasks end, its last hook runs, and its value is dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::dispose::dispose;
use super::hook::Hook;
use super::step::{Ending, Step};
use crate::boot::state::graph::Graph;
use crate::boot::state::life::{Life, State};
use crate::boot::subsystem::hooks::{ConstructedHooks, Form, StopTakes};
use crate::boot::{CANCEL_GRACE, lock};
use crate::context::{Closed, Value};
use crate::error::{Cause, Failure, Stage};
use crate::event::EventKind;
use crate::scope::Owner;

/// How long a clone of a subsystem may linger before it counts as leaked, when nothing but the
/// order of destructors is at stake.
const LINGER: Duration = Duration::from_millis(100);

/// Why a subsystem is taken down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Shutdown,
    Restart,
    /// The kernel goes on without it.
    Removal(Closed),
}

pub(super) struct Stopping {
    graph: Arc<Graph>,
    index: usize,
    life: Arc<Life>,
    occasion: Occasion,
    started: bool,
    /// Something outlasted the drain, so there is no point in waiting for it again.
    stuck: bool,
    first_failure: Option<Failure>,
}

impl Stopping {
    /// `None` if there is nothing to take down, or that is under way.
    pub(super) fn begin(graph: &Arc<Graph>, index: usize, occasion: Occasion) -> Option<Self> {
        let life = graph.unit(index).life();
        match life.state() {
            State::Pending | State::Started => {}
            // It was removed while a hook or a task was stuck.
            State::Gone
                if occasion == Occasion::Shutdown && (!life.work.is_idle() || life.has_value()) => {
            }
            State::Leaving | State::Gone => return None,
        }
        let started = graph.leave(index, &life) == State::Started;
        Some(Self {
            graph: graph.clone(),
            index,
            life,
            occasion,
            started,
            stuck: false,
            first_failure: None,
        })
    }

    /// Every failure has been reported when this returns the first.
    pub(super) async fn finish(mut self) -> Option<Failure> {
        let (graph, life) = (self.graph.clone(), self.life.clone());
        let form = Form::of(graph.unit(self.index).descriptor);
        if let Some(inbound) = life.inbound.get() {
            // With a deadline of its own, so that a stuck request takes no time from the tasks.
            let mut step = Step::unannounced(&graph, self.index, Stage::Drain);
            let failure = self.drain(&mut step, inbound, inbound, true).await;
            self.report(failure);
        }
        if life.tasks.get().is_some() || !life.work.is_idle() {
            // The tasks of a constructor that failed have nothing to wind up for.
            let graceful = matches!(form, Form::Long(_)) || life.has_value();
            let mut step = Step::begin(&graph, self.index, Stage::Drain);
            let failure = self.drain(&mut step, life.tasks(), &life.work, graceful).await;
            self.stuck = failure.is_some() && !life.work.is_idle();
            self.end(&step, failure);
        }
        match form {
            Form::Constructed(hooks) if life.has_value() => self.stop_constructed(hooks).await,
            _ => self.stop_long().await,
        }

        graph.slots.close(self.index, self.closed());
        // A removed subsystem whose value is still out may yet have its `discard`.
        if self.occasion == Occasion::Shutdown || (life.work.is_idle() && !life.has_value()) {
            life.owner.cancel();
        }
        let mut progress = lock(&life.progress);
        progress.state = State::Gone;
        let late_failure = progress.late_failure.take();
        drop(progress);
        late_failure.or(self.first_failure)
    }

    fn closed(&self) -> Closed {
        match self.occasion {
            Occasion::Removal(closed) => closed,
            Occasion::Shutdown | Occasion::Restart => Closed::Stopped,
        }
    }

    fn end(&mut self, step: &Step, failure: Option<Failure>) {
        step.end(&failure.clone().map_or(Ending::Succeeded, Ending::Failed));
        self.report(failure);
    }

    fn report(&mut self, failures: impl IntoIterator<Item = Failure>) {
        let handle = &self.graph.handle;
        for failure in failures {
            let removed = matches!(self.occasion, Occasion::Removal(_));
            self.first_failure.get_or_insert_with(|| failure.clone());
            handle.report(failure, !removed && handle.is_shutting_down());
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
            stuck: Some(self.life.owner.tree().to_string().into()),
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
        if step.stage != Stage::Drain || !self.graph.handle.is_shutting_down() || self.out_of_time()
        {
            return grace;
        }
        let mut reserve = self.graph.reserve();
        reserve.waiting += 1;
        grace.min(reserve.pause_end() + reserve.margin())
    }

    async fn end_lasting_tasks(&self, step: &mut Step, graceful: bool) -> Option<Failure> {
        let tasks = self.life.lasting.get()?;
        self.drain(step, tasks, tasks, graceful).await
    }

    fn out_of_time(&self) -> bool {
        self.graph.handle.is_shutting_down() && Instant::now() >= self.graph.reserve().cutoff
    }

    /// Runs the last hook, or reports that the shutdown has no time left for it.
    async fn last_hook(&self, step: &mut Step, value: &mut Option<Value>) -> Option<Failure> {
        if self.out_of_time() {
            return Some(step.failure(Cause::Timeout(self.graph.settings.shutdown_timeout)));
        }
        Hook::launch(step, &self.life, value.take()).finish(step).await.into_failure()
    }

    /// The hook's task is on its way out, and so is what it forked.
    async fn outwait_hook(&self) {
        if !self.life.work.is_idle() {
            self.life.work.cancel();
            if !self.stuck {
                let _ = timeout_at(self.graph.grace(), self.life.work.drained()).await;
            }
        }
    }

    /// Also clears up after a constructor that gave no value.
    async fn stop_long(&mut self) {
        let (graph, life, index) = (self.graph.clone(), self.life.clone(), self.index);
        let stage = if self.started { Stage::Stop } else { Stage::Discard };
        let had_value = life.has_value();
        let mut step = None;
        if had_value {
            let step = step.insert(Step::begin(&graph, index, stage));
            let failure = self.last_hook(step, &mut None).await;
            self.end(step, failure);
            self.outwait_hook().await;
        }

        let instance = had_value.then(|| lock(&life.instance).take()).flatten();
        let contributions = life.take_contributions();
        // Other contexts wait for the end, where they are all dropped in one go.
        let context = (index > graph.first_constructed && life.work.is_idle())
            .then(|| graph.slots.get(index).is_some());
        let leftovers = instance.is_some() || !contributions.is_empty();
        if life.lasting.get().is_none() && !leftovers && context != Some(true) {
            return;
        }
        let step = step.get_or_insert_with(|| Step::unannounced(&graph, index, stage));
        let mut failures = Vec::from_iter(self.end_lasting_tasks(step, had_value).await);
        if leftovers {
            failures.extend(dispose(step, &life, (instance, contributions)).await);
        }
        if context == Some(true) {
            failures.extend(dispose(step, &life, graph.slots.release(index, self.closed())).await);
        }
        self.report(failures);
    }

    async fn stop_constructed(&mut self, hooks: &ConstructedHooks) {
        let (graph, life, index) = (self.graph.clone(), self.life.clone(), self.index);
        let mut step = Step::begin(&graph, index, Stage::Stop);
        let mut failures = Vec::new();
        let owned = hooks.stop_takes == StopTakes::Ownership;
        if !owned
            && (hooks.stop_takes == StopTakes::Clone || !graph.settings.interceptors.is_empty())
        {
            failures.extend(self.last_hook(&mut step, &mut graph.slots.get(index)).await);
            self.outwait_hook().await;
        }
        if !owned {
            failures.extend(self.end_lasting_tasks(&mut step, true).await);
        }

        // These often hold a clone of the value.
        let contributions = life.take_contributions();
        if !contributions.is_empty() {
            failures.extend(dispose(&mut step, &life, contributions).await);
        }
        let mut value = graph.slots.release(index, self.closed());
        lock(&life.progress).constructed = false;
        if let Some(value) = &value {
            self.outwait_clones(&mut step, value, owned).await;
        }

        if owned {
            failures.extend(self.last_hook(&mut step, &mut value).await);
            self.outwait_hook().await;
            failures.extend(self.end_lasting_tasks(&mut step, true).await);
        }
        if value.is_some() && hooks.needs_drop {
            failures.extend(dispose(&mut step, &life, value).await);
        }
        let mut failures = failures.into_iter();
        self.end(&step, failures.next());
        self.report(failures);
    }

    /// A request in flight may hold a clone for a moment. One that stays is a leak.
    async fn outwait_clones(&self, step: &mut Step, value: &Value, owned: bool) {
        if Arc::strong_count(value) == 1 {
            return;
        }
        let graph = &self.graph;
        let ending = self.occasion == Occasion::Shutdown;
        let patience = match (ending && !owned, graph.leaked.load(Ordering::Relaxed)) {
            // Half, so that the `#[stop]` still has time.
            (false, _) => CANCEL_GRACE.min((step.deadline() - Instant::now()) / 2),
            (true, false) => LINGER,
            (true, true) => Duration::ZERO,
        };
        let until = step.deadline().min(Instant::now() + patience);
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
            graph.handle.emit(EventKind::Leaked { subsystem: graph.name(self.index), clones });
        }
    }
}
