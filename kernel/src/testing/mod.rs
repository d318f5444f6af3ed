//! Fault injection and failure rehearsal, for testing an application's own graph.
//!
//! - [`Builder::select`](crate::Builder::select) and [`Builder::replace`](crate::Builder::replace)
//!   boot one subsystem among fakes. They need nothing from this module.
//! - [`Builder::inject`](crate::Builder::inject) puts a [`Fault`] into one hook.
//! - [`transcript`] turns the events of a run into lines that a test can compare.
//! - [`Rehearsal`] tries every fault in every hook, constructor and task, and every restart, and
//!   checks how the kernel ends each time.
//!
//! The `testing` feature also turns on tokio's `test-util`, so tests can pause time.

mod audit;
mod case;
mod fault;
mod keys;
mod observer;
mod outcome;
mod rehearsal;
mod report;
mod runner;
mod task_fault;
mod teardowns;
mod transcript;

pub use case::Case;
pub use fault::Fault;
pub use outcome::Outcome;
pub use rehearsal::Rehearsal;
pub use report::{RehearsalError, Report};
pub use transcript::transcript;
