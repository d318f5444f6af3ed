//! What one kernel knows: its settings, its subsystems and its handle.

pub(crate) mod graph;
pub(crate) mod handle;
pub(crate) mod reports;
pub(crate) mod restart;
pub(crate) mod settings;
