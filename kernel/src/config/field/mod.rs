//! The field types that the kernel gives a meaning to.

pub(super) mod cells;
pub(super) mod reloadable;
