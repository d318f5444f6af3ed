//! Random graphs of both forms, policies, schedules, faults and shutdown moments, against a model.
//!
//! The model predicts to the millisecond when each hook begins and ends, every failure, and how the
//! kernel ends. `KERNEL_MODEL_CASES` sets the number of cases and `KERNEL_MODEL_SEED` the first seed.

mod observe;
mod predict;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use kernel::Stage;

use crate::script::Summary;
use world::World;

/// Milliseconds since the boot began.
type Time = u64;

/// What can be seen of one run.
#[derive(Debug, Default, PartialEq)]
struct Trace {
    /// When each hook that ran began and ended, by subsystem.
    hooks: BTreeMap<(&'static str, Stage), (Time, Time)>,
    failures: BTreeSet<Summary>,
    came_up: bool,
    ending: Ending,
    ended_at: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    #[default]
    Clean,
    Interrupted,
    Failed,
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn the_kernel_does_what_the_model_predicts() {
    let (first, cases) = (setting("KERNEL_MODEL_SEED", 0), setting("KERNEL_MODEL_CASES", 1500));
    let mut compared = BTreeMap::<_, u64>::new();
    for seed in first..first + cases {
        let world = World::generate(seed);
        let replay = || format!("KERNEL_MODEL_SEED={seed} KERNEL_MODEL_CASES=1\n{world:#?}");
        let observed = observe::run(&world).unwrap_or_else(|flaw| panic!("{flaw}; {}", replay()));
        // Where a tie allows two outcomes, only the invariants of `observe` are checked.
        if let Some(predicted) = predict::run(&world) {
            assert_eq!(observed, predicted, "{}", replay());
            *compared.entry((observed.came_up, observed.ending)).or_default() += 1;
        }
    }
    let total: u64 = compared.values().sum();
    println!("{cases} cases, {total} compared in full; by (came up, ending): {compared:?}");
    if cases >= 1000 {
        assert!(total * 100 >= cases * 98, "too many ties");
        assert!(compared.len() == 4 && compared.values().all(|&count| count * 20 >= cases));
    }
}
