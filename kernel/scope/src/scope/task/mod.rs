//! Tokio tasks as members of the tree.

mod branch;
#[doc(hidden)]
pub(crate) mod owner;
#[doc(hidden)]
pub(crate) mod run;
