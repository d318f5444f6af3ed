//! Tokio tasks as members of the tree.

pub(super) mod owner;
pub(super) mod run;
