//! Runs the cases of a rehearsal.

use std::fmt;

use super::audit::Baseline;
use super::report::{REPLAY_VARIABLE, RehearsalError, Report};
use super::runner::Runner;
use super::{Case, Outcome};
use crate::Builder;

const MOST_CANCELLATIONS: u32 = 200;

/// Boots a graph once for each thing that can go wrong in it, and checks how each boot ends.
///
/// The [`Case`]s are
/// - every [`Fault`](super::Fault) in every hook and constructor,
/// - a cancellation of each constructor and `start` at every point where it waits,
/// - an error and a panic in each task that the boot spawns, and
/// - a restart of each `restart` subsystem.
///
/// A case passes when
/// - the kernel ended, degraded or recovered as its policy says,
/// - nothing failed except what was made to,
/// - what had started was stopped once, before the things it uses,
/// - each health check that passed before a restart passed again within a minute,
/// - no task and no subsystem's value was left, and
/// - [`exercise`](Self::exercise) and [`check`](Self::check) passed.
///
/// Cases run one after another on the caller's runtime. An injected hang costs 10 ms, whatever the
/// hook's deadline, and a delay 20 ms. A hook that really hangs costs its deadline, unless time is
/// paused; a stuck destructor costs it even then.
///
/// Here it finds a task that nothing ends if its constructor is cancelled:
///
/// ```
/// use std::time::Duration;
/// use kernel::prelude::*;
/// use kernel::testing::Rehearsal;
///
/// struct Feed(tokio::task::JoinHandle<()>);
///
/// #[subsystem]
/// impl Feed {
///     async fn new() -> Self {
///         let reader = tokio::spawn(std::future::pending());
///         tokio::time::sleep(Duration::from_millis(5)).await; // the handshake
///         Self(reader)
///     }
///
///     #[stop]
///     fn close(&self) {
///         self.0.abort();
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let error = Rehearsal::new(|| Kernel::builder().select::<Feed>()).run().await.unwrap_err();
/// let cancelled = error.report().outcome("Feed:start:cancel@1").unwrap();
/// assert!(cancelled.problems()[0].contains("outlived the kernel"));
/// # }
/// ```
///
/// # Keys
/// The subsystems of a key get faults if a key opens in the clean case: a declared one, or one that
/// the [`exercise`](Self::exercise) opens. In those cases the exercise runs once to meet the fault,
/// when it may fail. After a fault in a constructor or a task, which only the first key meets, it
/// runs again and must pass. A key's constructor gets no `hang`.
///
/// # Limits
/// - Each case has one fault. For combinations, call [`Builder::inject`] several times in a test of
///   its own.
/// - A constructor with `retry` fails once, and so does a supervised task. Each such case costs its
///   first backoff. An optional `restart` subsystem that fails to start stays down for its case.
/// - An `await` that is ready at once is no point of cancellation, so with real I/O their number
///   varies a little between runs. See also [`max_cancellations`](Self::max_cancellations).
/// - A periodic task that is not yet due, such as a `cron` job, is run early to meet its fault.
/// - Tasks that are spawned after the boot, and the children of scopes, get no faults. Work from
///   `spawn_blocking` is reported as failed, but its thread runs on.
/// - Tasks from `tokio::spawn` get two seconds to end. Neither they nor leaks are counted when a
///   `stop` was kept from running.
/// - The context of a long-form subsystem counts as leaked only after a cancellation, and only if
///   the clean case let go of it.
/// - Where a subsystem was removed, a health check may fail. Assert readiness in the
///   [`exercise`](Self::exercise) if it must not.
#[must_use = "a rehearsal does nothing until it is run"]
pub struct Rehearsal<'a> {
    builder: Box<dyn FnMut() -> Builder + 'a>,
    runner: Runner<'a>,
    only: Option<String>,
    most_cancellations: u32,
}

impl<'a> Rehearsal<'a> {
    /// Rehearses the kernel that `builder` describes. It is called once for each case, and must
    /// give the same plan each time.
    pub fn new(builder: impl FnMut() -> Builder + 'a) -> Self {
        Self {
            builder: Box::new(builder),
            runner: Runner::default(),
            only: None,
            most_cancellations: MOST_CANCELLATIONS,
        }
    }

    /// Runs `exercise` inside the kernel's context in each case that comes up, degraded or not,
    /// once it has recovered and every health check has first answered. An error or a panic fails
    /// the case.
    pub fn exercise(mut self, exercise: impl AsyncFn(&Case) -> crate::Result<()> + 'a) -> Self {
        self.runner.exercises.push(Box::new(exercise));
        self
    }

    /// Runs `check` after each case, when its kernel has ended. An error or a panic fails the case.
    ///
    /// Where a `stop` is made to fail, its own code has not run: see [`Outcome::case`].
    pub fn check(mut self, check: impl AsyncFn(&Outcome) -> crate::Result<()> + 'a) -> Self {
        self.runner.checks.push(Box::new(check));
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
        self.runner.allow_detached_tasks = true;
        self
    }

    /// Accepts a subsystem's value or context that is still held when the kernel has let go of it.
    pub fn allow_leaks(mut self) -> Self {
        self.runner.allow_leaks = true;
        self
    }

    /// Cancels one constructor or `start` at no more than this many points, at even distances. The
    /// default is 200, and the table names each hook that waits more often.
    pub fn max_cancellations(mut self, points: u32) -> Self {
        self.most_cancellations = points;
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

        let (clean, observer) =
            self.runner.run(Case::CLEAN, (self.builder)(), &Baseline::default()).await;
        let mut report = Report::new(observer.sampled(self.most_cancellations));
        let (baseline, mut cases) = (Baseline::new(&clean, &observer), Vec::new());
        if clean.problems.is_empty() {
            cases = observer.cases(&clean, self.most_cancellations);
        }
        report.add(clean);

        if let Some(name) = only.filter(|_| !cases.is_empty()) {
            let mut known = cases.iter().copied().chain([Case::CLEAN]);
            let Some(case) = known.find_map(|case| case.replaying(&name)) else {
                return Err(RehearsalError::unknown_case(&name, &cases, report));
            };
            cases = Vec::from_iter((case != Case::CLEAN).then_some(case));
        }
        for case in cases {
            report.add(self.runner.run(case, (self.builder)(), &baseline).await.0);
        }
        println!("{report}");
        report.into_result()
    }
}

impl fmt::Debug for Rehearsal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rehearsal")
            .field("only", &self.only)
            .field("allow_detached_tasks", &self.runner.allow_detached_tasks)
            .field("allow_leaks", &self.runner.allow_leaks)
            .finish_non_exhaustive()
    }
}
