//! The names that nearly every service uses: `use kernel::prelude::*;`.

pub use crate::config::Reloadable;
pub use crate::context::Context;
// Keeps the methods in scope where `anyhow::Context` or `std::task::Context` takes the name.
pub use crate::context::Context as _;
pub use crate::{FailurePolicy, Init, Kernel, Lifecycle, Schedule, Start, Stop};
pub use std::process::ExitCode;
pub use kernel_macros::{Providers, config, subsystem};

pub use crate::boot::Get as _;
