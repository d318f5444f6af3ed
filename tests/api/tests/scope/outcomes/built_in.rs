//! The policies that come with the crate.

use std::future::Ready;

use kernel::Result;
use kernel::scope::{AllFailed, AllSucceed, AwaitAll, FirstSuccess, Until};
use kernel::scope::{join_all, race, with_policy};

use crate::outcomes::{Sleepers, Turns, describe, fail, failure};

fn nothing() -> [Ready<Result<u32>>; 0] {
    []
}

on_both_runtimes! {
    async fn a_scope_without_forks_returns() {
        assert_eq!(kernel::scope(async |_| Ok(7)).await.unwrap(), 7);
    }

    async fn all_succeed_over_nothing_is_empty() {
        assert_eq!(join_all(nothing()).await.unwrap(), [0; 0]);
    }

    async fn a_race_over_nothing_is_an_error() {
        let error = race(nothing()).await.unwrap_err();
        assert!(error.downcast_ref::<AllFailed>().unwrap().causes().is_empty());
    }

    async fn all_succeed_gives_values_in_fork_order() {
        let turns = Turns::default();
        let values = join_all((0..20).map(|index| turns.take(19 - index, Ok(index))));
        assert_eq!(values.await.unwrap(), Vec::from_iter(0..20));
    }

    async fn all_succeed_gives_the_one_failure_and_drops_the_rest() {
        let (turns, sleepers) = (Turns::default(), Sleepers::default());
        let ended = with_policy(AllSucceed::new(), async |s| {
            s.fork(turns.take(0, Ok(1)));
            s.fork(sleepers.one());
            s.fork(turns.take(1, failure("boom")));
            Ok(())
        });
        assert_eq!(ended.await.unwrap_err().to_string(), "boom");
        assert_eq!(sleepers.alive(), 0);
    }

    async fn a_race_gives_the_success_even_after_a_failure_and_drops_the_losers() {
        let (turns, sleepers) = (Turns::default(), Sleepers::default());
        let winner = with_policy(FirstSuccess::new(), async |s| {
            s.fork(sleepers.one());
            s.fork(turns.take(1, Ok(7)));
            s.fork(turns.take(0, failure("early")));
            Ok(())
        });
        assert_eq!(winner.await.unwrap(), 7);
        assert_eq!(sleepers.alive(), 0);
    }

    async fn a_race_that_all_lose_keeps_every_cause() {
        let error = race(["a", "b", "c"].map(fail::<()>)).await.unwrap_err();
        let causes = error.downcast_ref::<AllFailed>().unwrap().causes();
        let mut causes: Vec<_> = causes.iter().map(ToString::to_string).collect();
        causes.sort();
        assert_eq!(causes, ["a", "b", "c"]);
    }

    async fn await_all_gives_every_result_and_cancels_nothing() {
        let turns = Turns::default();
        let results = with_policy(AwaitAll::new(), async |s| {
            s.fork(turns.take(2, Ok(1)));
            s.fork(turns.take(0, failure("first")));
            s.fork(turns.take(3, Ok(3)));
            s.fork(turns.take(1, failure("second")));
            Ok(())
        });
        let results = results.await.unwrap().into_iter();
        let results: Vec<_> = results.map(|result| result.map_err(|e| e.to_string())).collect();
        assert_eq!(results, [Ok(1), Err("first".into()), Ok(3), Err("second".into())]);
    }

    async fn until_two_failures_gives_every_outcome_in_fork_order() {
        let (turns, sleepers) = (Turns::default(), Sleepers::default());
        let (now, mut failures) = (turns.0.clone(), 0);
        // The second failure waits for the policy to have seen the other two results.
        let two_failures = Until::new(move |result: &Result<u32>| {
            now.send_modify(|now| *now += 1);
            failures += u32::from(result.is_err());
            failures == 2
        });
        let outcomes = with_policy(two_failures, async |s| {
            s.fork(turns.take(2, failure("second")));
            s.fork(sleepers.one());
            s.fork(async { Ok(7) });
            s.fork(fail("first"));
            Ok(())
        });
        assert_eq!(describe(outcomes.await.unwrap()), ["second", "unfinished", "7", "first"]);
        assert_eq!(sleepers.alive(), 0);
    }
}
