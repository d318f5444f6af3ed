//! Random mixed graphs under random failures, requests, reloads and a shutdown at any moment.
//!
//! Each subsystem keeps its own record, which `invariants` then reads. `KERNEL_MODEL_CASES` and
//! `KERNEL_MODEL_SEED` work as for `model`, and `KERNEL_MODEL_THREADS` gives the runtime that many
//! workers and a real clock.

mod director;
mod invariants;
mod parts;
mod world;

use std::collections::BTreeMap;

use crate::model::setting;
use world::World;

#[test]
fn recovery_keeps_its_invariants() {
    let (first, cases) = (setting("KERNEL_MODEL_SEED", 0), setting("KERNEL_MODEL_CASES", 400));
    let threads = setting("KERNEL_MODEL_THREADS", 0) as usize;
    let mut covered = BTreeMap::<_, u64>::new();
    for seed in first..first + cases {
        let run = director::run(World::generate(seed, threads > 0), threads);
        if let Err(flaw) = invariants::check(&run) {
            let (world, notes) = (&run.case.world, run.case.notes());
            let events: Vec<_> = run.handle.events().iter().map(|it| format!("{it:?}")).collect();
            let events = events.join("\n");
            panic!(
                "{flaw}; KERNEL_MODEL_SEED={seed} KERNEL_MODEL_CASES=1\n{world:?}\n{notes:?}\n{events}"
            );
        }
        invariants::coverage(&run).for_each(|kind| *covered.entry(kind).or_default() += 1);
    }
    println!("{cases} cases, of which: {covered:?}");
    if cases >= 400 {
        assert_eq!(covered.len(), invariants::KINDS, "{covered:?}");
    }
}
