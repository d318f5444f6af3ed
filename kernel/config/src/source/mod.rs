//! Reads files, variables and overrides into layers of values.

mod environment;
pub(super) mod file;
mod service_links;
pub(super) mod snapshot;
pub(super) mod sources;
