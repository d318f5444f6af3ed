//! What one kernel knows: its settings, its subsystems and its handle.

pub(crate) mod after_reload;
pub(crate) mod epoch;
pub(crate) mod graph;
pub(crate) mod handle;
pub(crate) mod inbox;
pub(crate) mod key;
pub(crate) mod reports;
pub(crate) mod requests;
pub(crate) mod settings;
pub(crate) mod unit;
