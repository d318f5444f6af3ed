//! Runs the state machine against seeded graphs, faults, requests and shutdowns, and checks every
//! invariant after every step. `KERNEL_SCHEDULES` sets how many schedules, and `KERNEL_SEED` the first.

mod graph;
mod keys;
mod observer;
mod world;

use std::collections::BTreeSet;
use std::panic::catch_unwind;

/// Runs `schedule` with each seed. Between them, all these `kinds` of thing must happen.
fn for_each_seed(schedule: fn(u64) -> BTreeSet<&'static str>, kinds: &[&str]) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, count) =
        (setting("KERNEL_SEED").unwrap_or(0), setting("KERNEL_SCHEDULES").unwrap_or(3000));
    let mut seen = BTreeSet::new();
    for seed in first..first + count {
        let kinds = catch_unwind(|| schedule(seed));
        seen.extend(kinds.unwrap_or_else(|_| panic!("failed with KERNEL_SEED={seed}")));
    }
    let missing: Vec<_> = kinds.iter().filter(|kind| !seen.contains(*kind)).collect();
    assert!(missing.is_empty(), "never happened: {missing:?}");
}

#[test]
fn every_invariant_of_a_graph_holds_after_every_step() {
    for_each_seed(world::run, &observer::KINDS);
}

#[test]
fn every_invariant_of_keys_holds_after_every_step() {
    for_each_seed(keys::run, &keys::KINDS);
}
