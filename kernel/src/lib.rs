//! Compile-time dependency wiring and structured start-up for tokio services.
//!
//! Mark structs with [`#[subsystem]`](macro@subsystem) and implement [`Lifecycle`]. The compiler
//! checks their dependencies, and a [`Kernel`] starts them in order and stops them in reverse.
//!
//! ```no_run
//! use kernel::prelude::*;
//!
//! #[subsystem(phase = Foundation)]
//! #[derive(Providers)]
//! struct Ledger {
//!     #[provide]
//!     currency: &'static str,
//! }
//!
//! impl Lifecycle for Ledger {
//!     async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
//!         Ok(Self { currency: "EUR" })
//!     }
//! }
//!
//! #[subsystem(phase = Services, depends_on = [Ledger])]
//! struct Billing;
//!
//! impl Lifecycle for Billing {
//!     async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
//!         println!("billing in {}", cx.of::<Ledger>().currency);
//!         Ok(Self)
//!     }
//! }
//!
//! fn main() -> ExitCode {
//!     Kernel::builder().main()
//! }
//! ```
//!
//! [`scope`](mod@scope) and [`context`] also work without a kernel.
//!
//! # Features
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `service` | `Kernel::service`: config, command line, logs and systemd in one call |
//! | `http`, `websocket` | The `http` module, and its WebSocket helper |
//! | `cli` | The `cli` module: flags for clap |
//! | `systemd`, `watch`, `metrics` | `Builder::systemd`, `watch_config` and `metrics` |
//! | `json` | The JSON and trace forms of the reports |
//! | `testing` | The `testing` module: fault injection and rehearsal |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod boot;
#[cfg(feature = "cli")]
pub mod cli;
pub mod config;
pub mod context;
mod error;
pub mod event;
mod glue;
pub mod health;
pub mod hooks;
#[cfg(feature = "http")]
pub mod http;
mod inject;
#[cfg(feature = "metrics")]
mod metrics;
mod policy;
pub mod prelude;
pub mod report;
pub mod scope;
#[cfg(feature = "service")]
mod service;
#[cfg(feature = "systemd")]
mod systemd;
#[cfg(feature = "testing")]
pub mod testing;
mod unwind;
#[cfg(feature = "watch")]
mod watch;

pub use anyhow::{Error, Result};
pub use boot::{
    App, Builder, Get, Handle, Init, Job, Kernel, Lifecycle, RepeatingTaskBuilder, Restart,
    Spawner, Start, Stop, TaskBuilder,
};
pub use context::Context;
pub use error::{Cause, ErrorKind, Failure, KernelError, RecoveryError, Stage};
pub use inject::{Collected, Wanted};
#[doc(inline)]
pub use kernel_core::{
    Declared, Input, Interface, LeftOut, NoProviders, Node, Optional, Phase, Plan, PlanError,
    PlannedSubsystem, Replacement, Subsystem,
};
pub use kernel_macros::{Providers, config, hooks, input, interface, subsystem};
pub use policy::{FailurePolicy, Schedule};
pub use scope::{Stopping, scope};
