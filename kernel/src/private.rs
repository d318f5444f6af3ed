//! What the macros expand to. Not a stable API.

pub use kernel_core::*;
pub use crate::config::ConfigHooks;
pub use crate::boot::SubsystemHooks;
