//! The names that nearly every service uses: `use kernel::prelude::*;`.

#[doc(no_inline)]
pub use std::process::ExitCode;

#[doc(no_inline)]
pub use kernel_macros::{Providers, config, subsystem};

#[doc(no_inline)]
pub use crate::config::Reloadable;
// Unnamed too, so the methods stay where `anyhow::Context` or `std::task::Context` takes the name.
#[doc(no_inline)]
pub use crate::{Context, Context as _};
#[doc(no_inline)]
pub use crate::{
    FailurePolicy, Function as _, Get as _, Init, Kernel, Lifecycle, Schedule, Start, Stop,
};
