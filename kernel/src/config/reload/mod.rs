//! Keeps the configs that are in use, and changes their reloadable fields.

pub(super) mod reloader;
pub(super) mod resolve;
