//! An order service. Each subsystem has a file, and nothing here lists them.
//!
//! This is a library so that tests can boot the very graph that `main` does.

mod config;
mod events;
mod flow;
mod graph;
mod index;
mod memory;
mod order;
mod problem;
mod routes;
mod sqlite;
mod store;
mod transport;

use kernel::prelude::*;

pub use transport::TransportContext;

/// The service, before its command line has had a say.
pub fn service() -> kernel::Builder {
    // Nothing here is slow to start, and rounds make the log and the report easy to follow.
    Kernel::service("orders").schedule(Schedule::Rounds)
}
