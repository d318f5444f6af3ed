//! Who owns what, how cancellation travels down, and how completion travels up.

pub(crate) mod contain;
pub(super) mod current;
pub(super) mod label;
#[cfg(all(test, kernel_loom))]
mod loom_models;
pub(super) mod node;
pub(super) mod snapshot;
pub(super) mod stopping;
pub(super) mod sync;
pub(super) mod verdict;
