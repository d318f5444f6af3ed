//! An order service. Each subsystem has a file, and nothing here lists them.
//!
//! This is a library so that tests can boot the very graph that `main` does.

mod config;
mod events;
mod flow;
mod graph;
mod index;
mod logging;
mod memory;
mod order;
mod persistence;
mod problem;
mod routes;
mod sqlite;
mod store;
mod transport;

use kernel::prelude::*;

pub use logging::LogFilter;
pub use routes::Routes;
pub use transport::TransportContext;

/// The service, before its command line has had a say.
pub fn service(log: LogFilter) -> kernel::Builder {
    Kernel::builder().policy(FailurePolicy::Degrade).env_prefix("ORDERS").input(log)
}
