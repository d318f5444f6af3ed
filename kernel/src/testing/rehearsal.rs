//! Runs the cases of a rehearsal.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::audit::audit;
use super::fault::inject;
use super::report::{REPLAY_VARIABLE, RehearsalError, Report};
use super::{Case, Fault, Outcome};
use crate::health::{CheckState, Health, KernelState, SubsystemHealth};
use crate::unwind::catch_panic;
use crate::{Builder, Cause, Handle};

/// The deadline of a hook that is made to hang. No user code runs in it, so it can be this short.
const HANG_DEADLINE: Duration = Duration::from_millis(10);

/// How long a detached task, such as a connection pool's reaper, gets to notice the shutdown.
const SETTLING_TIME: Duration = Duration::from_secs(2);

const TICK: Duration = Duration::from_millis(1);

/// Boots a graph once for every subsystem, stage and [`Fault`], and checks how each boot ends.
///
/// A case passes when
/// - the kernel ended or degraded as its policy says,
/// - nothing failed except what was made to,
/// - what had started was stopped once, before the things it uses,
/// - no task was left, and
/// - [`exercise`](Self::exercise) and [`check`](Self::check) passed.
///
/// Cases run one after another on the caller's runtime. An injected hang costs 10 ms, whatever the
/// hook's deadline. A hook that really hangs costs its deadline, unless time is paused.
///
/// ```no_run
/// use kernel::prelude::*;
/// use kernel::testing::Rehearsal;
///
/// # async fn test() {
/// Rehearsal::new(|| Kernel::builder().policy(FailurePolicy::Degrade)).run().await.unwrap();
/// # }
/// ```
#[must_use = "a rehearsal does nothing until it is run"]
pub struct Rehearsal<'a> {
    builder: Box<dyn FnMut() -> Builder + 'a>,
    exercises: Vec<Box<dyn Callback<Case> + 'a>>,
    checks: Vec<Box<dyn Callback<Outcome> + 'a>>,
    only: Option<String>,
    allow_detached_tasks: bool,
}

impl<'a> Rehearsal<'a> {
    /// Rehearses the kernel that `builder` describes. It is called once for each case, and must
    /// give the same plan each time.
    pub fn new(builder: impl FnMut() -> Builder + 'a) -> Self {
        Self {
            builder: Box::new(builder),
            exercises: Vec::new(),
            checks: Vec::new(),
            only: None,
            allow_detached_tasks: false,
        }
    }

    /// Runs `exercise` inside the kernel's context in each case that comes up, degraded or not,
    /// once every health check has first answered. An error or a panic fails the case.
    pub fn exercise(mut self, exercise: impl AsyncFn(&Case) -> crate::Result<()> + 'a) -> Self {
        self.exercises.push(Box::new(exercise));
        self
    }

    /// Runs `check` after each case, when its kernel has ended. An error or a panic fails the case.
    ///
    /// Where a `stop` is made to fail, its own code has not run: see [`Outcome::case`].
    pub fn check(mut self, check: impl AsyncFn(&Outcome) -> crate::Result<()> + 'a) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    /// Runs only the clean case and the one named, such as `Cache:start:hang`. The environment
    /// variable `KERNEL_REHEARSE` does the same for a rehearsal that does not call this.
    pub fn only(mut self, case: impl Into<String>) -> Self {
        self.only = Some(case.into());
        self
    }

    /// Accepts tasks from `tokio::spawn` that outlive their case.
    ///
    /// They are found by counting the runtime's tasks, so this is also needed when other work
    /// shares the runtime. The kernel's own tasks are checked either way.
    pub fn allow_detached_tasks(mut self) -> Self {
        self.allow_detached_tasks = true;
        self
    }

    /// Runs the cases, and prints a table of what each fault takes down.
    ///
    /// # Errors
    /// If a case failed, with what was wrong and how to replay it; or if there is no case of the
    /// name asked for. When the clean case fails, no other is tried.
    ///
    /// # Panics
    /// Outside a tokio runtime with timers.
    ///
    /// # Cancel safety
    /// Dropping this future shuts the current case's kernel down in the background.
    pub async fn run(mut self) -> Result<Report, RehearsalError> {
        let from_environment = || std::env::var(REPLAY_VARIABLE).ok().filter(|v| !v.is_empty());
        let only = self.only.take().or_else(from_environment);

        let mut outcomes = vec![self.play(Case::CLEAN).await];
        if outcomes[0].problems.is_empty() {
            let mut cases = Case::faulty(&outcomes[0].events);
            if let Some(name) = only {
                if !cases.iter().chain([&Case::CLEAN]).any(|case| case.is_named(&name)) {
                    return Err(RehearsalError::unknown_case(&name, &cases, Report::new(outcomes)));
                }
                cases.retain(|case| case.is_named(&name));
            }
            for case in cases {
                outcomes.push(self.play(case).await);
            }
        }
        let report = Report::new(outcomes);
        println!("{report}");
        report.into_result()
    }

    async fn play(&mut self, case: Case) -> Outcome {
        let mut builder = (self.builder)();
        // Counted after the user's closure, which may start a mock server for the case.
        let tasks_before = alive_tasks();
        let handle = builder.handle();
        match (case.hook, case.fault) {
            (Some((subsystem, stage)), Some(fault)) => {
                let deadline = (fault == Fault::Hang).then_some(HANG_DEADLINE);
                builder = inject(builder, subsystem, stage, fault, deadline);
            }
            (None, Some(_)) => handle.request_shutdown(),
            (_, None) => {}
        }

        let mut problems = Vec::new();
        let booted = builder.boot().await;
        let came_up = booted.is_ok();
        let result = match booted {
            Ok(app) => {
                // A task that fails at once for want of a removed subsystem gets to do so.
                sleep(TICK).await;
                let is_interrupted =
                    case.fault == Some(Fault::Shutdown) && case.stage() != Some(crate::Stage::Stop);
                for exercise in self.exercises.iter().filter(|_| !is_interrupted) {
                    first_answers(&handle).await;
                    let failed = app.enter(failure_of(exercise.call(&case))).await;
                    problems.extend(failed.map(|cause| format!("the exercise failed: {cause}")));
                }
                app.shutdown().await
            }
            Err(error) => Err(error),
        };

        let (events, tasks) = (handle.events(), handle.tasks());
        // A detached task may be waiting for the last clone of a provided value to go.
        drop(handle);
        let mut outcome =
            Outcome { case, came_up, error: result.err(), events, problems: Vec::new() };
        outcome.problems = audit(&outcome);
        outcome.problems.append(&mut problems);

        // A `stop` that was kept from running cannot be blamed for what it would have ended.
        let stop_skipped = matches!(case.failing_hook(), Some((_, crate::Stage::Stop)));
        if !tasks.is_empty() {
            outcome.problems.push(format!("tasks were left:\n{}", tasks.to_string().trim_end()));
        } else if !self.allow_detached_tasks && !stop_skipped {
            outcome.problems.extend(detached_tasks(tasks_before).await);
        }
        for check in &self.checks {
            let failed = failure_of(check.call(&outcome)).await;
            outcome.problems.extend(failed.map(|cause| format!("the check failed: {cause}")));
        }
        outcome
    }
}

impl fmt::Debug for Rehearsal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rehearsal")
            .field("only", &self.only)
            .field("allow_detached_tasks", &self.allow_detached_tasks)
            .finish_non_exhaustive()
    }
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

fn alive_tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

/// Waits for the runtime to be back at `before` tasks, and complains if it does not get there.
async fn detached_tasks(before: usize) -> Option<String> {
    let deadline = Instant::now() + SETTLING_TIME;
    loop {
        let left = alive_tasks().saturating_sub(before);
        if left == 0 {
            return None;
        }
        if Instant::now() >= deadline {
            return Some(format!(
                "{left} task(s) from `tokio::spawn` outlived the kernel; use `cx.spawn`, or end \
                 them in both `stop` and `discard`. If they are the test's own, such as an HTTP \
                 client's pool, drop that in each case or call `.allow_detached_tasks()`"
            ));
        }
        sleep(TICK).await;
    }
}

type Call<'a> = Pin<Box<dyn Future<Output = crate::Result<()>> + 'a>>;

/// `AsyncFn` in a form that can be boxed.
trait Callback<T> {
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
