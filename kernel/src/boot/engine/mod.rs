//! Carries out what the state machine in `kernel-core` decides.
//!
//! `driver` feeds the machine and acts on its effects, and `events` puts its events into the public
//! form. `hook` runs one hook as a task. `stop` takes one subsystem through its stop, timed by `step`.
//! `dispose` drops users' values.

mod dispose;
mod driver;
mod events;
mod hook;
mod step;
mod stop;

pub(crate) use dispose::release_graph;
pub(crate) use driver::Driver;
