//! Brings sets of subsystems up and down. A boot, a shutdown and a restart are all such sets.
//!
//! `step` times a stage and `hook` runs one. `start` and `stop` take one subsystem through its turn,
//! `startup` and `teardown` order the turns of a set, `pass` judges each start, and `recovery`
//! chooses sets while the kernel runs.

mod dispose;
mod hook;
mod pass;
mod recovery;
mod release;
mod start;
mod startup;
mod step;
mod stop;
mod teardown;

pub(crate) use recovery::Reconciler;
pub(crate) use release::release_graph;
pub(crate) use startup::boot;
pub(crate) use teardown::shut_down;
