//! A graph for each key.
//!
//! The keys of one type are one subsystem of the kernel, their `set`. Its `table` asks the machine in
//! `kernel-core` which keys should be open, and runs an `opening` for each: a graph with a driver of
//! its own, like the kernel's. `keyed` and `lease` are what users hold.

mod error;
mod index;
mod keyed;
mod lease;
mod name;
mod opening;
mod set;
mod state;
mod table;

pub use error::KeyError;
pub use keyed::Keyed;
pub use lease::Lease;
pub use name::KeyName;
pub(crate) use set::add_sets;
pub use set::key_set;
