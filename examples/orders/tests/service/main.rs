//! The service as its clients and operators meet it.

#![cfg(unix)]

mod api;
mod failures;
mod functions;
mod harness;
mod operations;
mod rehearsal;
mod restarts;
