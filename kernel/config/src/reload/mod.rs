//! Keeps the configs that are in use, and changes their reloadable fields.

mod entries;
pub(super) mod live;
pub(super) mod reloader;
pub(super) mod resolve;
