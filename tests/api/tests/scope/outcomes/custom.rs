//! Policies that a user writes.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use kernel::Result;
use kernel::scope::{Builder, Flow, Policy, Until, with_policy};
use tokio::sync::oneshot;

use crate::outcomes::{Sleepers, assert_timed_out, fail};

/// Cancels at one fork, or else at the first completion. Returns the completions it saw.
#[derive(Default)]
struct Canceller {
    at_fork: Option<usize>,
    completed: Vec<usize>,
}

impl Policy<()> for Canceller {
    type Output = Vec<usize>;

    fn on_fork(&mut self, index: usize) -> Flow {
        if self.at_fork == Some(index) { Flow::Cancel } else { Flow::Continue }
    }

    fn on_complete(&mut self, index: usize, _: Result<()>) -> Flow {
        self.completed.push(index);
        Flow::Cancel
    }

    fn finish(self) -> Result<Vec<usize>> {
        Ok(self.completed)
    }
}

struct PanicsIn(&'static str);

impl PanicsIn {
    fn hook(&self, name: &'static str) {
        if self.0 == name {
            std::panic::panic_any(name);
        }
    }
}

impl Policy<()> for PanicsIn {
    type Output = ();

    fn on_fork(&mut self, index: usize) -> Flow {
        if index == 1 {
            self.hook("on_fork");
        }
        Flow::Continue
    }

    fn on_complete(&mut self, _: usize, _: Result<()>) -> Flow {
        self.hook("on_complete");
        if self.0 == "on_timeout" { Flow::Continue } else { Flow::Cancel }
    }

    fn on_timeout(&mut self) -> Result<()> {
        self.hook("on_timeout");
        Ok(())
    }

    fn finish(self) -> Result<()> {
        self.hook("finish");
        Ok(())
    }
}

on_both_runtimes! {
    async fn a_policy_cancels_on_a_fork_and_that_child_never_runs() {
        let sleepers = Sleepers::default();
        let completed = with_policy(Canceller { at_fork: Some(1), ..Canceller::default() }, async |s| {
            s.fork(sleepers.one());
            assert!(!s.is_cancelled());
            s.fork(async { panic!("the cancelling fork ran") });
            assert!(s.is_cancelled());
            s.fork(async { panic!("a later fork ran") });
            Ok(())
        });
        assert_eq!(completed.await.unwrap(), [0; 0]);
        assert_eq!(sleepers.alive(), 0);
    }

    async fn a_policy_cancels_on_a_completion() {
        let sleepers = Sleepers::default();
        let completed = with_policy(Canceller::default(), async |s| {
            s.fork(sleepers.one());
            s.fork(async { Ok(()) });
            sleepers.one().await
        });
        assert_eq!(completed.await.unwrap(), [1]);
        assert_eq!(sleepers.alive(), 0);
    }

    async fn a_policy_hears_of_graceful_and_blocking_children_that_it_cancelled() {
        let completed = with_policy(Canceller::default(), async |s| {
            let (began, has_begun) = oneshot::channel();
            s.fork_graceful(|stopping| async move {
                stopping.requested().await;
                Ok(())
            });
            s.fork_blocking(move |stopping| {
                began.send(()).unwrap();
                while !stopping.is_requested() {
                    std::thread::yield_now();
                }
                Ok(())
            });
            s.fork(async { Ok(has_begun.await?) });
            Ok(())
        });
        let mut completed = completed.await.unwrap();
        completed[1..].sort_unstable();
        assert_eq!(completed, [2, 0, 1]);
    }

    async fn a_timeout_is_an_error_unless_the_policy_says_otherwise() {
        let sleepers = Sleepers::default();
        let limited = || Builder::new().timeout(Duration::from_millis(20));
        let custom = limited().with_policy(Canceller::default(), async |_| sleepers.one().await);
        assert_timed_out(custom.await);
        let until = Until::<(), _>::new(|_| true);
        assert_timed_out(limited().with_policy(until, async |_| sleepers.one().await).await);
    }

    async fn a_dropped_scope_drops_its_policy_though_a_handle_lives_on() {
        let (held, mut leaked) = (Arc::new(()), None);
        let token = held.clone();
        let policy = Until::<(), _>::new(move |_| Arc::strong_count(&token) == 0);
        let scope = with_policy(policy, async |s| {
            leaked = Some(s.clone());
            std::future::pending().await
        });
        assert!(scope.now_or_never().is_none());
        assert!(leaked.as_ref().unwrap().is_cancelled());
        assert_eq!(Arc::strong_count(&held), 1);
    }

    async fn the_panic_of_a_policy_surfaces_after_the_drain() {
        for hook in ["on_fork", "on_complete", "on_timeout", "finish"] {
            let sleepers = Sleepers::default();
            let limit = Duration::from_millis(if hook == "on_timeout" { 20 } else { 60_000 });
            let scope = Builder::new().timeout(limit).with_policy(PanicsIn(hook), async |s| {
                s.fork(sleepers.one());
                s.fork(async { Ok(()) });
                Ok(())
            });
            let payload = AssertUnwindSafe(scope).catch_unwind().await.unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&hook));
            assert_eq!(sleepers.alive(), 0, "{hook}");
        }
    }

    async fn no_mix_of_sleepers_around_a_cancelling_child_hangs() {
        for (before, after) in (0..16).flat_map(|before| (0..16).map(move |after| (before, after))) {
            let sleepers = Sleepers::default();
            let completed = with_policy(Canceller::default(), async |s| {
                (0..before).for_each(|_| s.fork(sleepers.one()));
                s.fork(async { Ok(()) });
                (0..after).for_each(|_| s.fork(sleepers.one()));
                Ok(())
            });
            assert_eq!(completed.await.unwrap(), [before]);
            assert_eq!(sleepers.alive(), 0, "{before} before, {after} after");

            let failed = kernel::scope(async |s| {
                (0..before).for_each(|_| drop(s.fork(sleepers.one::<()>())));
                s.fork(fail::<()>("boom"));
                (0..after).for_each(|_| drop(s.fork(sleepers.one::<()>())));
                Ok(())
            });
            assert_eq!(failed.await.unwrap_err().to_string(), "boom");
            assert_eq!(sleepers.alive(), 0, "{before} before, {after} after");
        }
    }
}
