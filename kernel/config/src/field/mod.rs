//! The field types that the kernel gives a meaning to.

pub(super) mod cells;
pub(super) mod entries;
pub(super) mod path;
pub(super) mod ranked;
pub(super) mod reloadable;
