//! The service as its clients and operators meet it.

#![cfg(unix)]

mod api;
mod failures;
mod harness;
mod operations;
mod rehearsal;
mod restarts;
