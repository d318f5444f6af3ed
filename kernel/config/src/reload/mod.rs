//! Keeps the configs that are in use, and changes their reloadable fields.

pub(super) mod live;
pub(super) mod reloader;
pub(super) mod resolve;
