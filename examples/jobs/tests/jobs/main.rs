//! Runs the real binary against a real PostgreSQL, which each test starts for itself.

mod api;
mod harness;
mod leader;
mod operations;
mod outages;
mod workers;
