//! The marks that go on a subsystem's methods.

pub use kernel_macros::{check, contribute, every, stop, task};
