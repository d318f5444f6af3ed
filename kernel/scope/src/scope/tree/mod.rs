//! Who owns what, how cancellation travels down, and how completion travels up.

pub(super) mod current;
pub(super) mod label;
#[cfg(all(test, kernel_loom))]
mod loom_models;
pub(super) mod node;
pub(crate) mod panic;
pub(super) mod snapshot;
pub(super) mod status;
pub(super) mod stopping;
pub(super) mod sync;
