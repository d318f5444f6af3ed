//! Allocations and bytes for each child.

use std::sync::Mutex;

use anyhow::Result;
use kernel::Context;

use crate::alloc::{self, Usage};
use crate::cancel::{self, SIBLINGS};
use crate::fork::{Owned, Value};
use crate::measure::Flavor;
use crate::stack::{Request, with_request};
use crate::{fork, table};

static WHILE_PARKED: Mutex<Option<Usage>> = Mutex::new(None);

pub fn run() -> Result<()> {
    compare::<usize>("")?;
    compare::<Owned>(", values with a destructor")
}

fn compare<T: Value>(note: &str) -> Result<()> {
    for flavor in Flavor::both()? {
        let calls = [
            flavor.run(Request.bind(calls_per_child(fork::scope::<T>(SIBLINGS)))),
            flavor.run(calls_per_child(fork::join_set::<T>(SIBLINGS))),
            flavor.run(with_request(calls_per_child(fork::hand_written::<T>(SIBLINGS)))),
        ];
        row((&format!("Allocations per child{note}"), flavor.name), calls, 2);
        let bytes = [
            flavor.run(Request.bind(bytes_per_child(cancel::scope::<T>(snapshot)))),
            flavor.run(bytes_per_child(cancel::join_set::<T>(snapshot))),
            flavor.run(with_request(bytes_per_child(cancel::hand_written::<T>(snapshot)))),
        ];
        row((&format!("Bytes per parked child{note}"), flavor.name), bytes, 0);
    }
    Ok(())
}

fn row((work, runtime): (&str, &str), [ours, set, stack]: [f64; 3], decimals: usize) {
    table::row([
        work,
        runtime,
        &format!("{ours:.decimals$}"),
        &format!("`JoinSet` {set:.decimals$}"),
        "",
        &format!("stack {stack:.decimals$}"),
    ]);
}

async fn calls_per_child(work: impl Future) -> f64 {
    alloc::start();
    work.await;
    alloc::stop().calls as f64 / SIBLINGS as f64
}

fn snapshot() {
    *WHILE_PARKED.lock().unwrap() = Some(alloc::stop());
}

async fn bytes_per_child(work: impl Future) -> f64 {
    alloc::start();
    work.await;
    let usage = WHILE_PARKED.lock().unwrap().take().expect("the children were parked");
    usage.live as f64 / SIBLINGS as f64
}
