//! Fork children that return at once, and add up their values.

use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use kernel::Context;
use tokio::task::JoinSet;

use crate::measure::{Flavor, interleave, time};
use crate::stack::{Request, Stack, with_request};
use crate::table;

/// What a child returns.
pub trait Value: From<usize> + Into<usize> + Send + 'static {}
impl<T: From<usize> + Into<usize> + Send + 'static> Value for T {}

/// Stands for a `String` or a `Vec`, without the allocation. A scope has to drop such a value
/// before it returns, even one that nobody awaits, which a number spares it.
pub struct Owned(usize);

impl Drop for Owned {
    fn drop(&mut self) {
        black_box(self.0);
    }
}

impl From<usize> for Owned {
    fn from(value: usize) -> Self {
        Self(value)
    }
}

impl From<Owned> for usize {
    fn from(owned: Owned) -> Self {
        owned.0
    }
}

pub fn run() -> Result<()> {
    in_order()?;
    [(3, "3"), (100, "100"), (10_000, "10,000")].into_iter().try_for_each(compare::<usize>)?;
    compare::<Owned>((10_000, "10,000, values with a destructor"))
}

/// Runs first and with no third candidate, since each one inherits the heap that another leaves.
fn in_order() -> Result<()> {
    const CHILDREN: usize = 10_000;
    let flavor = Flavor::two_workers()?;
    let [ours, set] = interleave(
        Duration::from_secs(2),
        [&|| flavor.run(time(1, || scope::<usize>(CHILDREN))), &|| {
            flavor.run(time(1, || join_set::<usize>(CHILDREN)))
        }],
    );
    let title = ("Fork 10,000 and await each in order", flavor.name);
    table::ratio(title, &ours, ("`JoinSet`", &set), &[]);
    Ok(())
}

pub fn run_million() -> Result<()> {
    compare::<usize>((1_000_000, "1,000,000"))
}

fn compare<T: Value>((children, label): (usize, &str)) -> Result<()> {
    let repeats = (10_000 / children).max(1);
    for flavor in Flavor::both()? {
        let [ours, set, stack, raw] = interleave(
            Duration::from_secs(1),
            [
                &|| flavor.run(Request.bind(time(repeats, move || scope::<T>(children)))),
                &|| flavor.run(time(repeats, move || join_set::<T>(children))),
                &|| flavor.run(with_request(time(repeats, move || hand_written::<T>(children)))),
                &|| flavor.run(time(repeats, move || raw_spawn::<T>(children))),
            ],
        );
        let title = (&*format!("Fork and join {label}"), flavor.name);
        let (set, stack, raw) = (("`JoinSet`", &set), ("stack", &stack), ("`spawn`", &raw));
        if children == 3 {
            table::ratio(title, &ours, stack, &[set, raw]);
        } else {
            table::ratio(title, &ours, set, &[stack, raw]);
        }
    }
    Ok(())
}

async fn child<T: Value>(index: usize) -> Result<T> {
    Ok(black_box(index).into())
}

fn check(children: usize, sum: usize) {
    assert_eq!(sum, children * (children - 1) / 2);
}

pub async fn scope<T: Value>(children: usize) {
    let sum = kernel::scope(async |s| {
        let forks: Vec<_> = (0..children).map(|index| s.fork(child::<T>(index))).collect();
        let mut sum = 0;
        for fork in forks {
            sum += fork.await.into();
        }
        Ok(sum)
    });
    check(children, sum.await.unwrap());
}

pub async fn join_set<T: Value>(children: usize) {
    let mut set: JoinSet<_> = (0..children).map(child::<T>).collect();
    let mut sum = 0;
    while let Some(joined) = set.join_next().await {
        sum += joined.unwrap().unwrap().into();
    }
    check(children, sum);
}

pub async fn hand_written<T: Value>(children: usize) {
    let mut stack = Stack::new();
    (0..children).for_each(|index| stack.fork(child::<T>(index)));
    let mut sum = 0;
    while let Some(value) = stack.next().await {
        sum += value.unwrap().into();
    }
    stack.close().await;
    check(children, sum);
}

async fn raw_spawn<T: Value>(children: usize) {
    let tasks: Vec<_> = (0..children).map(|index| tokio::spawn(child::<T>(index))).collect();
    let mut sum = 0;
    for task in tasks {
        sum += task.await.unwrap().unwrap().into();
    }
    check(children, sum);
}
