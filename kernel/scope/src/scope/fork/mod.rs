//! A running scope, and forking children into it.

pub(super) mod drive;
pub(super) mod forker;
pub(super) mod handle;
pub(super) mod limit;
mod reschedule;
mod slot;
pub(super) mod value;
