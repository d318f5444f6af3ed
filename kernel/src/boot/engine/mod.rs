//! Brings sets of subsystems up and down.

pub(crate) mod frontier;
pub(crate) mod hook;
pub(crate) mod startup;
pub(crate) mod step;
pub(crate) mod teardown;
