//! Turns the layers into valid configs, or into everything that is wrong with them.

pub(super) mod check;
pub(super) mod config;
mod defaults;
mod erased;
pub(super) mod hooks;
pub(super) mod instance;
pub(super) mod loader;
mod map_secrets;
pub(super) mod origins;
pub(super) mod redact;
pub(super) mod sections;
pub(super) mod unknown;
