//! Runs one hook as a task of its own, so that one which blocks its thread can be left behind.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::machine::{Hook, Input, Outcome};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::Result;
use crate::boot::state::epoch::{Epoch, Instance};
use crate::boot::state::graph::Graph;
use crate::boot::state::inbox::SharedFailure;
use crate::boot::subsystem::env::HookEnv;
use crate::boot::subsystem::hook_context::Disabled;
use crate::boot::subsystem::hooks::{Form, LongHooks};
use crate::boot::subsystem::live_collector;
use crate::boot::subsystem::polling::timed;
use crate::boot::{Running, lock};
use crate::context::{Value, Viewer};
use crate::error::{Cause, Failure, Stage};
use crate::scope::{TaskEnd, TaskSpec};
use crate::unwind::catch_panic;

/// What a hook's task hands back.
pub(super) struct Returned {
    pub(super) outcome: Outcome<SharedFailure>,
    pub(super) at: Instant,
    pub(super) longest_poll: Duration,
}

/// Spawns an `initialize`, a `start` or a constructor, and tells the machine how it ends.
pub(super) fn bring_up(graph: &Arc<Graph>, index: usize, epoch: Arc<Epoch>, hook: Hook) {
    let env = HookEnv::new(graph.clone(), index, epoch.clone());
    let graph = graph.clone();
    spawn(env, hook.into(), None, move |Returned { outcome, at, longest_poll }| {
        let (at, has_value, epoch) = (at.into_std(), epoch.has_value(), epoch.number);
        graph.send(Input::HookEnded { index, epoch, outcome, at, longest_poll, has_value });
    });
}

/// `value` is what the `#[stop]` of a constructed subsystem is given.
pub(super) fn spawn(
    env: HookEnv,
    stage: Stage,
    value: Option<Value>,
    done: impl FnOnce(Returned) + Send + 'static,
) {
    let viewer = match stage {
        Stage::Initialize => Viewer::Initializing(env.index),
        _ => Viewer::Hook(env.index),
    };
    let (subsystem, epoch) = (env.name(), env.epoch.clone());
    let spec = TaskSpec {
        name: stage.name().into(),
        location: Location::caller(),
        bindings: env.graph.view(viewer),
        span: env.graph.span(env.index),
    };
    let done = move |end| {
        let unmeasured =
            |outcome| Returned { outcome, at: Instant::now(), longest_poll: Duration::ZERO };
        done(match end {
            TaskEnd::Returned(returned) => returned,
            TaskEnd::Panicked(payload) => {
                let failure = Failure::new(subsystem, stage, Cause::caught(payload));
                unmeasured(Outcome::Failed(failure.into()))
            }
            TaskEnd::Cancelled => unmeasured(Outcome::Cancelled),
        });
    };
    epoch.work.spawn(spec, run(env, stage, value, epoch.hook_interruption()), done);
}

async fn run(
    env: HookEnv,
    stage: Stage,
    value: Option<Value>,
    interruption: oneshot::Receiver<()>,
) -> Returned {
    let (subsystem, mut longest_poll) = (env.name(), Duration::ZERO);
    let interceptors = env.graph.settings.interceptors.clone();
    let hook = std::pin::pin!(async move {
        let hook: Running = Box::pin(call(env, stage, value));
        interceptors.iter().fold(hook, |hook, each| each.around_hook(subsystem, stage, hook)).await
    });
    // The hook goes first, so that two failures of one moment are both reported.
    let result = tokio::select! {
        biased;
        result = timed(catch_panic(hook), |poll| longest_poll = longest_poll.max(poll)) => Some(result),
        _ = interruption => None,
    };
    let at = Instant::now();
    let failed = |cause| Outcome::Failed(Failure::new(subsystem, stage, cause).into());
    let outcome = match result {
        Some(Ok(Ok(()))) => Outcome::Succeeded,
        Some(Ok(Err(error))) if error.is::<Disabled>() => Outcome::Disabled,
        Some(Ok(Err(error))) => failed(Cause::error(error)),
        Some(Err(payload)) => failed(Cause::caught(payload)),
        None => Outcome::Cancelled,
    };
    Returned { outcome, at, longest_poll }
}

async fn call(env: HookEnv, stage: Stage, value: Option<Value>) -> Result<()> {
    let hooks = match Form::of(env.unit().descriptor) {
        Form::Long(hooks) => return call_long(hooks, env, stage).await,
        Form::Constructed(hooks) => hooks,
    };
    if stage == Stage::Start {
        let (retry, restart) = (hooks.rules)();
        // A key is rebuilt whole, and never in part.
        let restart = restart.filter(|_| env.graph.key.is_none());
        if retry.is_some() || restart.is_some() {
            env.graph.send(Input::Rules { index: env.index, retry, restart });
        }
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
    let instance = env.epoch.take_instance();
    if let Stage::Stop | Stage::Discard = stage {
        let instance = instance.expect("only an initialized subsystem is taken down");
        intercept(&env, stage).await?;
        let hook = if stage == Stage::Stop { hooks.stop } else { hooks.discard };
        return hook(instance, env).await;
    }

    let mut loan = Loan { epoch: &env.epoch, instance };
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
    epoch: &'a Epoch,
    instance: Option<Instance>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(instance) = self.instance.take() {
            lock(&self.epoch.held).instance = Some(instance);
        }
    }
}
