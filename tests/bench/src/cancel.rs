//! The time from one child's failure until its parked siblings have all been dropped.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use kernel::Context;
use tokio::task::JoinSet;

use crate::fork::Value;
use crate::measure::{Flavor, interleave};
use crate::stack::{Request, Stack, with_request};
use crate::table;

pub const SIBLINGS: usize = 10_000;

static PARKED: AtomicUsize = AtomicUsize::new(0);

pub fn run() -> Result<()> {
    for flavor in Flavor::both()? {
        let [ours, set, stack] = interleave(
            Duration::from_secs(1),
            [
                &|| flavor.run(Request.bind(scope::<usize>(|| ()))).as_secs_f64(),
                &|| flavor.run(join_set::<usize>(|| ())).as_secs_f64(),
                &|| flavor.run(with_request(hand_written::<usize>(|| ()))).as_secs_f64(),
            ],
        );
        let title = ("One failure drops 10,000 siblings", flavor.name);
        table::ratio(title, &ours, ("`JoinSet::shutdown`", &set), &[("stack", &stack)]);
    }
    Ok(())
}

#[derive(Debug)]
struct FailedAt(Instant);

impl std::fmt::Display for FailedAt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("failed on purpose")
    }
}

async fn park<T>() -> Result<T> {
    struct Parked;
    impl Drop for Parked {
        fn drop(&mut self) {
            PARKED.fetch_sub(1, Relaxed);
        }
    }
    PARKED.fetch_add(1, Relaxed);
    let _parked = Parked;
    std::future::pending().await
}

async fn fail<T>(when_parked: fn()) -> Result<T> {
    while PARKED.load(Relaxed) < SIBLINGS {
        tokio::task::yield_now().await;
    }
    when_parked();
    anyhow::bail!(FailedAt(Instant::now()))
}

fn drained(failure: anyhow::Error) -> Duration {
    let elapsed = failure.downcast_ref::<FailedAt>().expect("the planted failure").0.elapsed();
    assert_eq!(PARKED.load(Relaxed), 0, "a sibling is still alive");
    elapsed
}

pub async fn scope<T: Value>(when_parked: fn()) -> Duration {
    let ended = kernel::scope(async |s| {
        for _ in 0..SIBLINGS {
            s.fork(park::<T>());
        }
        s.fork(fail::<T>(when_parked));
        Ok(())
    });
    drained(ended.await.unwrap_err())
}

pub async fn join_set<T: Value>(when_parked: fn()) -> Duration {
    let mut set: JoinSet<_> = (0..SIBLINGS).map(|_| park::<T>()).collect();
    set.spawn(fail::<T>(when_parked));
    let failure = set.join_next().await.unwrap().unwrap().err().unwrap();
    set.shutdown().await;
    drained(failure)
}

pub async fn hand_written<T: Value>(when_parked: fn()) -> Duration {
    let mut stack = Stack::new();
    (0..SIBLINGS).for_each(|_| stack.fork(park::<T>()));
    stack.fork(fail::<T>(when_parked));
    let failure = stack.next().await.unwrap().err().unwrap();
    stack.close().await;
    drained(failure)
}
