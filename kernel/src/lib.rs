//! Compile-time dependency wiring and structured start-up for tokio services.

#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
pub mod config;
mod boot;
mod error;
mod glue;
pub mod event;
pub mod health;
#[cfg(feature = "http")]
pub mod http;
mod policy;
pub mod context;
pub mod prelude;
pub mod scope;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "watch")]
mod watch;
#[cfg(feature = "systemd")]
mod systemd;

pub use anyhow::{Error, Result};
pub use context::Context;
pub use scope::scope;
pub use kernel_core::{LeftOut, Phase, Plan, PlanError, PlannedSubsystem};
pub use error::{Cause, ErrorKind, Failure, KernelError, Stage};
pub use policy::{FailurePolicy, Schedule};
pub use kernel_core::{Declared, NoProviders, Node, Subsystem};
pub use boot::{App, Builder, Handle, Init, Kernel, Lifecycle, Restart, Spawner, Start, Stop};
pub use boot::Get;
pub use kernel_core::{Input, Replacement};
pub use kernel_macros::{Providers, config, input, subsystem};
pub mod report;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "metrics")]
mod metrics;
