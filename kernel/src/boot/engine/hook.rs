//! Runs one hook against its deadline.
//!
//! A hook is a task of its own, so that one which blocks its thread can be left behind.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tracing::Level;

use super::step::{Ending, Step};
use crate::Result;
use crate::boot::state::handle::Handle;
use crate::boot::state::life::{Instance, Life};
use crate::boot::state::settings::after;
use crate::boot::subsystem::env::HookEnv;
use crate::boot::subsystem::hook_context::Disabled;
use crate::boot::subsystem::hooks::{Form, LongHooks};
use crate::boot::subsystem::live_collector;
use crate::boot::subsystem::polling::timed;
use crate::boot::{CANCEL_GRACE, Running, lock};
use crate::context::{Value, Viewer};
use crate::error::{Cause, Failure, Stage};
use crate::scope::{TaskEnd, TaskSpec};
use crate::unwind::catch_panic;

/// What a hook's task hands back.
struct Returned {
    ending: Ending,
    at: Instant,
    longest_poll: Duration,
}

/// A hook in flight.
pub(super) struct Hook {
    pub(super) life: Arc<Life>,
    returned: oneshot::Receiver<Returned>,
}

impl Hook {
    /// `value` is what the `#[stop]` of a constructed subsystem is given.
    pub(super) fn launch(step: &Step, life: &Arc<Life>, value: Option<Value>) -> Self {
        let Step { ref graph, index, stage, .. } = *step;
        let viewer = match stage {
            Stage::Initialize => Viewer::Initializing(index),
            _ => Viewer::Hook(index),
        };
        let spec = TaskSpec {
            name: stage.name().into(),
            location: Location::caller(),
            bindings: graph.slots.view(viewer),
            span: crate::boot::subsystem_span(graph.name(index)),
        };
        let (sender, returned) = oneshot::channel();
        let (subsystem, handle) = (graph.name(index), graph.handle.clone());
        let done = move |end| {
            let unmeasured =
                |ending| Returned { ending, at: Instant::now(), longest_poll: Duration::ZERO };
            let returned = match end {
                TaskEnd::Returned(returned) => returned,
                TaskEnd::Panicked(payload) => unmeasured(Ending::Failed(Failure::new(
                    subsystem,
                    stage,
                    Cause::caught(payload),
                ))),
                TaskEnd::Cancelled => unmeasured(Ending::Cancelled),
            };
            if let Err(unheard) = sender.send(returned) {
                log_late(&handle, unheard.ending);
            }
        };
        let env = HookEnv::new(graph.clone(), index, life.clone());
        life.work.spawn(spec, run(env, stage, value, life.hook_interruption()), done);
        Self { life: life.clone(), returned }
    }

    /// Waits for the hook's end or the step's deadline. A shutdown request interrupts a hook that
    /// brings its subsystem up.
    pub(super) async fn finish(mut self, step: &mut Step) -> Ending {
        let handle = step.graph.handle.clone();
        let rising = matches!(step.stage, Stage::Initialize | Stage::Start);
        let deadline = step.deadline();
        let waited = tokio::select! {
            biased;
            returned = step.wait(deadline, &mut self.returned) => Some(returned),
            _ = handle.shutdown_requested(), if rising => None,
        };
        let returned = match waited {
            Some(returned) => returned,
            None => self.interrupt(step).await,
        };
        let Some(returned) = returned else { return self.overrun(step, rising).await };
        let Ok(Returned { ending, at, longest_poll }) = returned else {
            // The runtime is going away.
            return Ending::Cancelled;
        };
        step.longest_poll = step.longest_poll.max(longest_poll);
        match ending {
            Ending::Succeeded if (at - step.began).max(longest_poll) > step.limit => {
                Ending::Failed(step.timeout())
            }
            ending => ending,
        }
    }

    async fn interrupt(
        &mut self,
        step: &mut Step,
    ) -> Option<Result<Returned, oneshot::error::RecvError>> {
        self.life.interrupt_hook();
        let graph = &step.graph;
        let patience = graph.settings.limit(graph.unit(step.index).descriptor, Stage::Drain);
        let until = after(Instant::now(), patience).min(step.deadline()).max(graph.grace());
        let until = until.min(graph.reserve().step_end());
        let returned = step.wait(until, &mut self.returned).await;
        if returned.is_none() {
            step.limit = step.limit.min(step.began.elapsed());
        }
        returned
    }

    /// Drops a hook that ran out of time, so that it is gone before the next one begins.
    async fn overrun(&mut self, step: &mut Step, rising: bool) -> Ending {
        self.life.interrupt_hook();
        let graph = &step.graph;
        let mut grace = graph.grace();
        if rising && graph.handle.is_shutting_down() {
            // No subsystem can begin to stop meanwhile.
            grace = grace.min(graph.reserve().pause_end());
        }
        let late = timeout_at(grace, &mut self.returned).await.ok().and_then(Result::ok);
        // A hook that could not even be dropped has been inside one poll for the whole grace.
        let longest_poll = late.as_ref().map_or(CANCEL_GRACE, |late| late.longest_poll);
        late.into_iter().for_each(|late| log_late(&graph.handle, late.ending));
        step.longest_poll = step.longest_poll.max(longest_poll);
        Ending::Failed(step.timeout())
    }
}

/// Tells of a failure that came after its hook had been given up on.
fn log_late(handle: &Handle, ending: Ending) {
    if let Ending::Failed(failure) = ending {
        handle.log(Level::ERROR, format!("after its deadline, {failure}"));
        failure.cause.discard();
    }
}

async fn run(
    env: HookEnv,
    stage: Stage,
    value: Option<Value>,
    interruption: oneshot::Receiver<()>,
) -> Returned {
    let (subsystem, mut longest_poll) = (env.name(), Duration::ZERO);
    let hook = catch_panic(async move {
        if env.graph.settings.interceptors.is_empty() {
            return call(env, stage, value).await;
        }
        let interceptors = env.graph.settings.interceptors.clone();
        let hook: Running = Box::pin(call(env, stage, value));
        interceptors.iter().fold(hook, |hook, each| each.around_hook(subsystem, stage, hook)).await
    });
    // The hook goes first, so that two failures of one moment are both reported.
    let result = tokio::select! {
        biased;
        result = timed(hook, |poll| longest_poll = longest_poll.max(poll)) => Some(result),
        _ = interruption => None,
    };
    let at = Instant::now();
    let failed = |cause| Ending::Failed(Failure::new(subsystem, stage, cause));
    let ending = match result {
        Some(Ok(Ok(()))) => Ending::Succeeded,
        Some(Ok(Err(error))) if error.is::<Disabled>() => Ending::Disabled,
        Some(Ok(Err(error))) => failed(Cause::error(error)),
        Some(Err(payload)) => failed(Cause::caught(payload)),
        None => Ending::Cancelled,
    };
    Returned { ending, at, longest_poll }
}

async fn call(env: HookEnv, stage: Stage, value: Option<Value>) -> Result<()> {
    let hooks = match Form::of(env.unit().descriptor) {
        Form::Long(hooks) => return call_long(hooks, env, stage).await,
        Form::Constructed(hooks) => hooks,
    };
    if env.unit().rules.get().is_none() {
        let _ = env.unit().rules.set((hooks.rules)());
    }
    intercept(&env, stage).await?;
    match value {
        Some(value) => (hooks.stop)(value).await,
        None => {
            (hooks.construct)(env.clone()).await?;
            live_collector::offer(&env)
        }
    }
}

async fn call_long(hooks: &LongHooks, env: HookEnv, stage: Stage) -> Result<()> {
    let instance = lock(&env.life.instance).take();
    if let Stage::Stop | Stage::Discard = stage {
        let instance = instance.expect("only an initialized subsystem is taken down");
        intercept(&env, stage).await?;
        let hook = if stage == Stage::Stop { hooks.stop } else { hooks.discard };
        return hook(instance, env).await;
    }

    let mut loan = Loan { life: &env.life, instance };
    intercept(&env, stage).await?;
    if let Some(instance) = &mut loan.instance {
        return (hooks.start)(instance, env.clone()).await;
    }
    let instance = loan.instance.insert((hooks.initialize)(env.clone()).await?);
    let context = (hooks.provide)(instance);
    env.graph.settings.interceptors.iter().for_each(|each| each.provided(env.name(), &context));
    env.graph.slots.fill(env.index, context);
    Ok(())
}

async fn intercept(env: &HookEnv, stage: Stage) -> Result<()> {
    for interceptor in &env.graph.settings.interceptors {
        if let Some(injected) = interceptor.before(env.name(), stage) {
            injected.await?;
        }
    }
    Ok(())
}

/// Gives the instance back however the hook ends, so that `discard` can have it.
struct Loan<'a> {
    life: &'a Life,
    instance: Option<Instance>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(instance) = self.instance.take() {
            *lock(&self.life.instance) = Some(instance);
        }
    }
}
