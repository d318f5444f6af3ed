//! Runs one hook against its deadline.
//!
//! A hook is a task of its own, so that one which blocks its thread can be left behind.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::step::{Ending, Step};
use crate::Result;
use crate::boot::CANCEL_GRACE;
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::settings::after;
use crate::boot::subsystem::hook_context::{Disabled, HookEnv};
use crate::boot::subsystem::lifecycle::{Instance, SubsystemHooks};
use crate::boot::subsystem::polling::timed;
use crate::context::Viewer;
use crate::error::{Cause, Failure, Stage};
use crate::event::{EventKind, HookOutcome};
use crate::scope::{TaskEnd, TaskSpec};
use crate::unwind::catch_panic;

/// What a hook's task hands back.
struct Report {
    /// `None` if it was interrupted.
    result: Option<Result<(), Cause>>,
    ended: Instant,
    longest_poll: Duration,
}

/// A hook in flight.
pub(crate) struct Hook {
    step: Step,
    report: oneshot::Receiver<Report>,
}

/// Ends a stage in place if the subsystem has no code for it, and says whether it did.
pub(crate) fn pass_if_empty(graph: &Arc<Graph>, index: usize, stage: Stage) -> bool {
    let unit = graph.unit(index);
    let empty = graph.settings.interceptors.is_empty()
        && lock(&unit.instance).as_ref().is_some_and(|instance| instance.is_empty(stage));
    if empty {
        let (subsystem, zero) = (unit.descriptor.name, Duration::ZERO);
        graph.handle.emit(EventKind::HookBegan { subsystem, stage });
        graph.handle.emit(EventKind::HookEnded {
            subsystem,
            stage,
            outcome: HookOutcome::Succeeded,
            elapsed: zero,
            longest_poll: zero,
        });
    }
    empty
}

impl Hook {
    pub(crate) fn launch(
        graph: &Arc<Graph>,
        index: usize,
        stage: Stage,
        cutoff: Option<Instant>,
    ) -> Self {
        let env = HookEnv { graph: graph.clone(), index };
        let step = Step::begin(env.clone(), stage, cutoff);
        let unit = graph.unit(index);
        let viewer = match stage {
            Stage::Initialize => Viewer::Initializing(index),
            _ => Viewer::Started(index),
        };
        let spec = TaskSpec {
            name: stage.name().into(),
            location: Location::caller(),
            bindings: graph.slots.view(viewer),
            span: unit.span.clone(),
        };
        let (sender, report) = oneshot::channel();
        let subsystem = unit.descriptor.name;
        let done = move |end| {
            let unmeasured =
                |result| Report { result, ended: Instant::now(), longest_poll: Duration::ZERO };
            let report = match end {
                TaskEnd::Returned(report) => report,
                TaskEnd::Panicked(payload) => unmeasured(Some(Err(Cause::panic(&*payload)))),
                TaskEnd::Cancelled => unmeasured(None),
            };
            if let Err(Report { result: Some(Err(cause)), .. }) = sender.send(report) {
                crate::boot::journal::log::late_failure(&Failure::new(subsystem, stage, cause));
            }
        };
        unit.owner.spawn(spec, run(env, stage, unit.hook_interruption()), done);
        Self { step, report }
    }

    /// Waits for the hook's end or its deadline. A shutdown request interrupts a boot's hooks.
    pub(crate) async fn finish(mut self) -> Ending {
        let graph = self.step.env.graph.clone();
        let booting = matches!(self.step.stage, Stage::Initialize | Stage::Start);
        let deadline = self.step.deadline();
        let waited = tokio::select! {
            biased;
            report = self.step.wait(deadline, &mut self.report) => Some(report),
            _ = graph.handle.shutdown_requested(), if booting => None,
        };
        let report = match waited {
            Some(report) => report,
            None => self.interrupt(&graph).await,
        };

        let (ending, longest_poll) = match report {
            Some(Ok(report)) => (self.judge(&report), report.longest_poll),
            Some(Err(_runtime_is_gone)) => (Ending::Cancelled, Duration::ZERO),
            None => self.overrun().await,
        };
        self.step.end(&ending, longest_poll);
        ending
    }

    async fn interrupt(
        &mut self,
        graph: &Graph,
    ) -> Option<Result<Report, oneshot::error::RecvError>> {
        self.step.env.unit().interrupt_hook();
        let now = Instant::now();
        let patience = graph.settings.limit(self.step.env.unit().descriptor, Stage::Drain);
        let until = after(now, patience).min(graph.handle.cutoff(&graph.settings));
        let until = until.min(self.step.deadline()).max(graph.grace());
        let report = self.step.wait(until, &mut self.report).await;
        if report.is_none() {
            self.step.limit = self.step.limit.min(self.step.began.elapsed());
        }
        report
    }

    /// Drops a hook that ran out of time, so that it is gone before the next one begins.
    async fn overrun(&mut self) -> (Ending, Duration) {
        self.step.env.unit().interrupt_hook();
        let grace = self.step.env.graph.grace();
        let late = timeout_at(grace, &mut self.report).await.ok().and_then(Result::ok);
        if let Some(Report { result: Some(Err(cause)), .. }) = &late {
            crate::boot::journal::log::late_failure(&self.step.failure(cause.clone()));
        }
        // A hook that could not even be dropped has been inside one poll for the whole grace.
        let longest_poll = late.map_or(CANCEL_GRACE, |report| report.longest_poll);
        (Ending::Failed(self.step.timeout()), longest_poll)
    }

    fn judge(&self, report: &Report) -> Ending {
        let took = (report.ended - self.step.began).max(report.longest_poll);
        match &report.result {
            None => Ending::Cancelled,
            Some(Err(Cause::Error(error))) if error.is::<Disabled>() => Ending::Disabled,
            Some(Err(cause)) => Ending::Failed(self.step.failure(cause.clone())),
            Some(Ok(())) if took > self.step.limit => Ending::Failed(self.step.timeout()),
            Some(Ok(())) => Ending::Succeeded,
        }
    }
}

async fn run(env: HookEnv, stage: Stage, interruption: oneshot::Receiver<()>) -> Report {
    let mut longest_poll = Duration::ZERO;
    let hook = timed(catch_panic(call(env, stage)), |poll| longest_poll = longest_poll.max(poll));
    // The hook goes first, so that two failures of one moment are both reported.
    let result = tokio::select! {
        biased;
        result = hook => Some(match result {
            Ok(returned) => returned.map_err(Cause::error),
            Err(payload) => Err(Cause::panic(&*payload)),
        }),
        _ = interruption => None,
    };
    Report { result, ended: Instant::now(), longest_poll }
}

async fn call(env: HookEnv, stage: Stage) -> Result<()> {
    let unit = env.unit();
    let instance = lock(&unit.instance).take();
    if let Stage::Stop | Stage::Discard = stage {
        let instance = instance.expect("only an initialized subsystem is taken down");
        intercept(&env, stage).await?;
        return match stage {
            Stage::Stop => instance.stop(env).await,
            _ => instance.discard(env).await,
        };
    }

    let mut loan = Loan { env: &env, instance };
    intercept(&env, stage).await?;
    if let Some(instance) = &mut loan.instance {
        return instance.start(env.clone()).await;
    }
    let hooks = (unit.descriptor.hooks)().downcast_ref::<SubsystemHooks>();
    let hooks = hooks.expect("a subsystem's descriptor holds its hooks");
    let instance = loan.instance.insert((hooks.initialize)(env.clone()).await?);
    env.graph.slots.fill(env.index, instance.context());
    Ok(())
}

async fn intercept(env: &HookEnv, stage: Stage) -> Result<()> {
    for interceptor in &env.graph.settings.interceptors {
        if let Some(injected) = interceptor.before(env.unit().descriptor.name, stage) {
            injected.await?;
        }
    }
    Ok(())
}

/// Gives the instance back to its unit however the hook ends, so that `discard` can have it.
struct Loan<'a> {
    env: &'a HookEnv,
    instance: Option<Box<dyn Instance>>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(instance) = self.instance.take() {
            *lock(&self.env.unit().instance) = Some(instance);
        }
    }
}
