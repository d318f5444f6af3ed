//! Deadlines, on a real clock.

use std::pin::pin;
use std::time::Duration;

use kernel::Result;
use kernel::scope::{Builder, Until, deadline};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::outcomes::{Sleepers, assert_timed_out, describe, fail};

const SHORT: Duration = Duration::from_millis(20);
const HOUR: Duration = Duration::from_secs(3600);

on_both_runtimes! {
    async fn a_deadline_counts_from_the_opening_and_not_from_a_fork() {
        let before = Instant::now();
        let scope = Builder::new().timeout(HOUR).run(async |s| {
            let opened = Instant::now();
            while Instant::now() == opened {
                tokio::task::yield_now().await;
            }
            Ok((opened, s.fork(async { Ok(deadline().unwrap()) }).await))
        });
        let (opened, deadline) = scope.await.unwrap();
        assert!((before + HOUR..=opened + HOUR).contains(&deadline));
    }

    async fn a_deadline_fires_while_the_body_waits_for_something_else() {
        let (sleepers, before) = (Sleepers::default(), Instant::now());
        let scope = Builder::new().timeout(SHORT).run(async |s| {
            s.fork(sleepers.one::<()>());
            sleepers.one::<()>().await
        });
        assert_timed_out(scope.await);
        assert!(before.elapsed() >= SHORT);
        assert_eq!(sleepers.alive(), 0);
    }

    async fn a_deadline_cancels_children_while_nobody_polls_the_scope() {
        let (held, dropped) = oneshot::channel::<()>();
        let mut scope = pin!(Builder::new().timeout(SHORT).run(async |s| {
            s.fork(async move {
                let _held = held;
                std::future::pending::<Result<()>>().await
            });
            Ok(())
        }));
        let first_poll = std::future::poll_fn(|cx| scope.as_mut().poll(cx).into()).await;
        dropped.await.unwrap_err();
        match first_poll {
            std::task::Poll::Ready(ended) => assert_timed_out(ended),
            std::task::Poll::Pending => assert_timed_out(scope.await),
        }
    }

    async fn a_body_that_blocks_its_thread_past_the_deadline_times_out() {
        let scope = Builder::new().timeout(SHORT).run(async |_| {
            std::thread::sleep(2 * SHORT);
            Ok(())
        });
        assert_timed_out(scope.await);
    }

    async fn a_deadline_already_past_is_a_timeout() {
        let past = Builder::new().deadline(Instant::now() - SHORT);
        assert_timed_out(past.run::<()>(async |_| panic!("the body ran")).await);
    }

    async fn a_policy_turns_a_timeout_into_partial_results() {
        let sleepers = Sleepers::default();
        let (policy, limit) = (Until::new(|_: &Result<u32>| false), Duration::from_secs(1));
        let outcomes = Builder::new().timeout(limit).with_policy(policy.or_timeout(), async |s| {
            s.fork(async { Ok(1) });
            s.fork(sleepers.one());
            s.fork(fail("boom"));
            Ok(())
        });
        assert_eq!(describe(outcomes.await.unwrap()), ["1", "unfinished", "boom"]);
        assert_eq!(sleepers.alive(), 0);
    }
}
