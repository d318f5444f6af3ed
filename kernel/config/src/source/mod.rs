//! Reads files, variables and overrides into layers of values.

pub(super) mod environment;
pub(super) mod file;
mod service_links;
pub(super) mod sources;
pub(super) mod syntax;
