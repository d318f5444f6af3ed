//! Tokio tasks as members of the tree.

mod branch;
pub(super) mod owner;
pub(super) mod run;
