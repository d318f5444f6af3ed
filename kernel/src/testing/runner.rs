//! Takes one case from its boot to its outcome.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::Plan;
use tokio::time::{Instant, sleep};

use super::audit::{Baseline, audit};
use super::case::Kind;
use super::fault::rehearse;
use super::keys::any_key_is_changing;
use super::observer::Observer;
use super::task_fault::TaskFault;
use super::{Case, Fault, Outcome};
use crate::event::EventKind;
use crate::health::{CheckState, Health, KernelState, SubsystemHealth};
use crate::report::Leak;
use crate::unwind::catch_panic;
use crate::{App, Builder, Cause, Handle, RecoveryError, Stage};

/// How long something that is under way gets to happen: a detached task, such as a connection
/// pool's reaper, to notice the shutdown, or a fault to be triggered.
const REACTION_TIMEOUT: Duration = Duration::from_secs(2);

/// Covers several periods of an ordinary health check. Only a case that fails waits this long.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(60);

/// More than the first backoff of a key.
const KEY_BACKOFF: Duration = Duration::from_millis(150);

const TICK: Duration = Duration::from_millis(1);

/// What the user has asked of every case.
#[derive(Default)]
pub(super) struct Runner<'a> {
    pub(super) exercises: Vec<Box<dyn Callback<Case> + 'a>>,
    pub(super) checks: Vec<Box<dyn Callback<Outcome> + 'a>>,
    pub(super) allow_detached_tasks: bool,
    pub(super) allow_leaks: bool,
}

impl Runner<'_> {
    pub(super) async fn run(
        &self,
        case: Case,
        builder: Builder,
        baseline: &Baseline,
    ) -> (Outcome, Observer) {
        let tasks_before = alive_tasks();
        let (handle, observer) = (builder.handle(), Observer::default());
        handle.shared.journal.keep_everything();
        let (builder, task_fault) = inject_before_boot(case, builder, baseline);

        let mut problems = Vec::new();
        let booted = builder.interceptor(Arc::new(observer.clone())).boot().await;
        observer.boot_ended();
        let came_up = booted.is_ok();
        let result = match booted {
            Ok(app) => {
                let task_fault = task_fault.as_deref();
                problems = if baseline.is_of_a_key(case) {
                    self.fail_a_key(case, &app, task_fault).await
                } else {
                    self.fail_the_kernel(case, &app, task_fault).await
                };
                app.shutdown().await
            }
            Err(error) => Err(error),
        };

        let (events, tasks) = (handle.events(), handle.tasks());
        // A detached task may be waiting for the last clone of a provided value to go.
        drop((handle, task_fault));
        let mut outcome =
            Outcome { case, came_up, error: result.err(), events, problems: Vec::new() };
        outcome.problems = audit(&outcome, baseline);
        outcome.problems.append(&mut problems);

        // A `stop` that was kept from running cannot be blamed for what it would have ended.
        let stop_skipped = matches!(case.failing(), Some((_, Stage::Stop)));
        if !tasks.is_empty() {
            outcome.problems.push(format!("tasks were left:\n{}", tasks.to_string().trim_end()));
        } else if !self.allow_detached_tasks && !stop_skipped {
            outcome.problems.extend(detached_tasks(tasks_before).await);
        }
        if !self.allow_leaks && !stop_skipped {
            outcome.problems.extend(Leak::find(&outcome.events).iter().map(leaked_value));
            if let Some(Fault::Cancel(_)) = case.fault() {
                outcome.problems.extend(leaked_contexts(&observer, baseline).await);
            }
        }
        for check in &self.checks {
            let failed = failure_of(check.call(&outcome)).await;
            outcome.problems.extend(failed.map(|cause| format!("the check failed: {cause}")));
        }
        (outcome, observer)
    }

    async fn fail_the_kernel(
        &self,
        case: Case,
        app: &App,
        fault: Option<&TaskFault>,
    ) -> Vec<String> {
        let handle = &app.handle();
        let passing = match case.0 {
            Kind::Restart { .. } | Kind::Task { .. } => passing_checks(handle).await,
            _ => Vec::new(),
        };
        if !inject_after_boot(case, handle, fault).await {
            return Vec::new();
        }
        let mut problems = Vec::new();
        if fault.is_none_or(TaskFault::ran_again) {
            problems = checks_that_stay_failed(handle, &passing).await;
        }
        problems.extend(self.exercise(case, app).await);
        problems
    }

    /// It may be the exercise that opens the key. So that runs once to meet the fault, when it may
    /// fail, and once more after the key's backoff.
    async fn fail_a_key(&self, case: Case, app: &App, fault: Option<&TaskFault>) -> Vec<String> {
        let handle = &app.handle();
        fault.into_iter().for_each(TaskFault::release);
        tokio::select! {
            biased;
            // What the exercise holds would otherwise be reported as leaked.
            _ = handle.shutdown_requested() => return Vec::new(),
            _may_fail = self.exercise(case, app) => {}
        }
        if case.stage() == Some(Stage::Stop) || case.interrupts() {
            return Vec::new();
        }
        if case.failing().is_some() {
            within(REACTION_TIMEOUT, || reaction(case, handle).is_some()).await;
            match reaction(case, handle) {
                Some(EventKind::TaskRestarting { delay, .. }) => sleep(delay).await,
                _ => {
                    keys_are_steady(handle).await;
                    sleep(KEY_BACKOFF).await;
                }
            }
        }
        self.exercise(case, app).await
    }

    async fn exercise(&self, case: Case, app: &App) -> Vec<String> {
        let mut problems = Vec::new();
        keys_are_steady(&app.handle()).await;
        for exercise in &self.exercises {
            first_answers(&app.handle()).await;
            let failed = app.enter(failure_of(exercise.call(&case))).await;
            problems.extend(failed.map(|cause| format!("the exercise failed: {cause}")));
        }
        problems
    }
}

/// Does what the case needs before the boot.
fn inject_before_boot(
    case: Case,
    builder: Builder,
    baseline: &Baseline,
) -> (Builder, Option<Arc<TaskFault>>) {
    match case.0 {
        Kind::Clean | Kind::Restart { .. } => (builder, None),
        Kind::EarlyShutdown => {
            builder.handle().request_shutdown();
            (builder, None)
        }
        Kind::Hook { subsystem, stage, fault } => {
            // Only one key fails to open, so that it can be seen to recover.
            let first_only = stage == Stage::Start && baseline.is_of_a_key(case);
            (rehearse(builder, subsystem, stage, fault, first_only), None)
        }
        Kind::Task { subsystem, task, fault } => {
            let tasks = baseline.tasks.clone();
            let fault = TaskFault::new(subsystem, task, fault, tasks, builder.handle());
            (builder.interceptor(Arc::new(fault.clone())), Some(fault))
        }
    }
}

/// Does what the case needs once the kernel is up, and waits for the recovery. `false` if there is
/// nothing to exercise after that.
async fn inject_after_boot(case: Case, handle: &Handle, task_fault: Option<&TaskFault>) -> bool {
    // A task that fails at once for want of a removed subsystem gets to do so.
    sleep(TICK).await;
    let recovered = match (case.0, task_fault) {
        (Kind::Restart { subsystem }, _) => is_recovery(handle.restart_named(subsystem).await),
        (Kind::Task { subsystem, .. }, Some(fault)) => {
            fail_task(case, subsystem, handle, fault).await
        }
        _ => return !case.interrupts(),
    };
    // And so does one that cannot run a second time.
    sleep(TICK).await;
    recovered && !handle.is_shutting_down()
}

async fn fail_task(case: Case, subsystem: &str, handle: &Handle, fault: &TaskFault) -> bool {
    fault.release();
    if !within(REACTION_TIMEOUT, || reaction(case, handle).is_some()).await {
        return false;
    }
    match reaction(case, handle) {
        Some(EventKind::TaskRestarting { delay, .. }) => {
            let timeout = delay.saturating_add(REACTION_TIMEOUT);
            within(timeout, || fault.ran_again() || handle.is_shutting_down()).await
        }
        Some(EventKind::Failed { fatal: true, .. }) => false,
        // This spares the backoff of a subsystem that is to be rebuilt, and leaves others alone.
        _ => is_recovery(handle.start_named(subsystem).await),
    }
}

/// The first event that tells of the injected failure.
fn reaction(case: Case, handle: &Handle) -> Option<EventKind> {
    handle.events().into_iter().map(|event| event.kind).find(|kind| case.caused(kind))
}

/// Declared keys open in the background.
async fn keys_are_steady(handle: &Handle) {
    let has_keys = |plan: &Arc<Plan>| plan.nodes().iter().any(|node| node.descriptor.is_key_set);
    if let Some(plan) = handle.plan().filter(has_keys) {
        sleep(TICK).await;
        let is_steady = || !any_key_is_changing(&plan, &handle.events());
        within(HEALTH_TIMEOUT, || handle.is_shutting_down() || is_steady()).await;
    }
}

/// What went wrong is among the events. A subsystem that the program holds down is no mistake.
fn is_recovery(answer: Result<(), RecoveryError>) -> bool {
    !matches!(answer, Err(RecoveryError::Failed(_) | RecoveryError::ShuttingDown))
}

/// Waits until readiness no longer depends on how soon a health check gets to run.
async fn first_answers(handle: &Handle) {
    let is_settled = |health: &Health| {
        let mut checks = health.subsystems().iter().flat_map(SubsystemHealth::checks);
        health.state() != KernelState::Running
            || checks.all(|check| check.state() != CheckState::Pending)
    };
    // The sender lives as long as `handle`.
    let _ = handle.health_changes().wait_for(is_settled).await;
}

/// A subsystem's name and that of one of its health checks.
type CheckName = (&'static str, String);

fn checks_in(state: CheckState, handle: &Handle) -> Vec<CheckName> {
    let mut found = Vec::new();
    for subsystem in handle.health().subsystems() {
        let checks = subsystem.checks().iter().filter(|check| check.state() == state);
        found.extend(checks.map(|check| (subsystem.name(), check.name().to_owned())));
    }
    found
}

async fn passing_checks(handle: &Handle) -> Vec<CheckName> {
    within(REACTION_TIMEOUT, || checks_in(CheckState::Pending, handle).is_empty()).await;
    checks_in(CheckState::Passing, handle)
}

/// A recovery is not complete until the checks that passed before it pass again.
async fn checks_that_stay_failed(handle: &Handle, passed: &[CheckName]) -> Vec<String> {
    let among_passed = |state| checks_in(state, handle).into_iter().filter(|c| passed.contains(c));
    let unsettled = || among_passed(CheckState::Pending).chain(among_passed(CheckState::Failing));
    within(HEALTH_TIMEOUT, || handle.is_shutting_down() || unsettled().next().is_none()).await;
    let problem = |(subsystem, check)| {
        format!("the health check `{check}` of `{subsystem}` has not passed since the restart")
    };
    among_passed(CheckState::Failing).map(problem).collect()
}

/// Whether `holds` came true in time.
async fn within(timeout: Duration, holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() >= timeout {
            return false;
        }
        // Coarser with time, so that a long backoff takes few steps on a paused clock.
        sleep(TICK.max(began.elapsed() / 16)).await;
    }
    true
}

fn alive_tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

/// Waits for the runtime to be back at `before` tasks, and complains if it does not get there.
async fn detached_tasks(before: usize) -> Option<String> {
    let left = || alive_tasks().saturating_sub(before);
    (!within(REACTION_TIMEOUT, || left() == 0).await).then(|| {
        format!(
            "{} task(s) from `tokio::spawn` outlived the kernel; use `cx.spawn`, or end them in \
             both `stop` and `discard`. If they are the test's own, such as an HTTP client's pool, \
             drop that in each case or call `.allow_detached_tasks()`",
            left()
        )
    })
}

const WHERE_LEAKS_HIDE: &str = "look for it in a `tokio::spawn` task, a thread, a static or a cycle \
                                of `Arc`s, or call `.allow_leaks()`";

fn leaked_value(leak: &Leak) -> String {
    format!("{leak}; {WHERE_LEAKS_HIDE}")
}

/// The long form may share its context for good, so only what the clean case let go of counts.
async fn leaked_contexts(observer: &Observer, baseline: &Baseline) -> Vec<String> {
    let leaked = || {
        observer.held_contexts().into_iter().filter(|name| !baseline.held_contexts.contains(name))
    };
    within(REACTION_TIMEOUT, || leaked().next().is_none()).await;
    let problem = |name| format!("the context of `{name}` outlived the kernel; {WHERE_LEAKS_HIDE}");
    leaked().map(problem).collect()
}

type Call<'a> = Pin<Box<dyn Future<Output = crate::Result<()>> + 'a>>;

/// `AsyncFn` in a form that can be boxed.
pub(super) trait Callback<T> {
    fn call<'a>(&'a self, argument: &'a T) -> Call<'a>;
}

impl<T, F: AsyncFn(&T) -> crate::Result<()>> Callback<T> for F {
    fn call<'a>(&'a self, argument: &'a T) -> Call<'a> {
        Box::pin(async move { self(argument).await })
    }
}

/// Runs `call`, so that a failed assertion in it fails one case and not the whole rehearsal.
async fn failure_of(call: Call<'_>) -> Option<Cause> {
    match catch_panic(call).await {
        Ok(result) => result.err().map(Cause::error),
        Err(payload) => Some(Cause::panic(&*payload)),
    }
}
