//! The test kit.

mod findings;
mod graph;
mod injection;
mod keys;
mod recovery;
mod rehearsal;

#[expect(dead_code, reason = "only the example's subsystems are used")]
#[path = "../../../../examples/ideas/examples/rehearsal.rs"]
mod faulty;
