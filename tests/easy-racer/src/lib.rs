//! Easy Racer, James Ward's obstacle course for structured concurrency.
//!
//! The [`server`] is a reimplementation from a description of the scenarios, not the original. It
//! is plain tokio and hyper. The [`client`] has only kernel's scopes for concurrency.

pub mod client;
pub mod process;
pub mod server;
