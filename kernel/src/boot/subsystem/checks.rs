//! Health checks that a subsystem registers in its `start`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::hook_context::Start;
use crate::Result;
use crate::boot::lock;
use crate::error::Cause;
use crate::event::EventKind;
use crate::unwind::catch_panic;

impl<S> Start<S> {
    /// Runs `check` now, and again `period` after each run has ended, until the subsystem stops.
    ///
    /// The check fails if it returns an error, panics or takes longer than `timeout`. While a check
    /// of a mandatory subsystem fails, or has yet to answer, the kernel is not ready. No check ever
    /// affects liveness or shuts the kernel down. See [`Health`](crate::health::Health).
    ///
    /// Runs never overlap, and a probe never triggers one. A check that blocks its thread is reported
    /// on time only if another worker is awake to run the timer, and otherwise when it returns.
    ///
    /// # Panics
    /// If `period` or `timeout` is zero, or the subsystem already has a check of this name.
    #[track_caller]
    pub fn health_check<F>(
        &self,
        name: impl AsRef<str>,
        period: Duration,
        timeout: Duration,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (subsystem, name) = (self.name(), Arc::<str>::from(name.as_ref()));
        assert!(!period.is_zero(), "the period of check `{name}` must be longer than zero");
        assert!(!timeout.is_zero(), "the timeout of check `{name}` must be longer than zero");
        assert!(self.claim_name(&name), "`{subsystem}` already has a check named `{name}`");
        self.env.emit(EventKind::CheckAdded { subsystem, check: name.clone() });

        let (env, check) = (self.env.clone(), Arc::new(check));
        self.spawn(format!("check {name}"), async move {
            let mut last = None;
            let mut report = |answer: Result<(), Cause>| {
                let problem = answer.err().map(Cause::into_message);
                if last.as_ref() != Some(&problem) {
                    last = Some(problem.clone());
                    env.emit(EventKind::CheckChanged { subsystem, check: name.clone(), problem });
                }
            };
            loop {
                run_once(check.clone(), timeout, &mut report).await;
                sleep(period).await;
            }
        });
    }

    fn claim_name(&self, name: &Arc<str>) -> bool {
        let names = &mut lock(&self.env.epoch.held).check_names;
        let free = !names.contains(name);
        names.extend(free.then(|| name.clone()));
        free
    }
}

/// Runs the check as a task of its own, so that one that blocks its thread is still reported on
/// time. Returns only once that task has gone: runs never overlap.
async fn run_once<F>(
    check: Arc<impl Fn() -> F + Send + Sync + 'static>,
    limit: Duration,
    report: &mut (impl FnMut(Result<(), Cause>) + Send),
) where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let began = Instant::now();
    let run = crate::scope(async |s| {
        let answer = s.fork(async move { Ok(check().await) });
        let answer = match tokio::time::timeout(limit, answer).await {
            Ok(answer) if began.elapsed() <= limit => answer.map_err(Cause::error),
            _ => Err(Cause::Timeout(limit)),
        };
        report(answer);
        s.cancel();
        Ok(())
    });
    if let Err(payload) = catch_panic(run).await {
        report(Err(Cause::caught(payload)));
    }
}
