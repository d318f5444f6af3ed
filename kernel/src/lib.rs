//! Compile-time dependency wiring and structured start-up for tokio services.
//!
//! # A tour
//!
//! A [subsystem](macro@subsystem) is a function, or a struct with a constructor, whose parameters are
//! its dependencies: [configs](macro@config), and what other subsystems provide. The compiler checks
//! them. [Marks](mod@hooks) add tasks, schedules, routes and health checks. A [`Kernel`] builds
//! everything in order, and stops it in reverse.
//!
//! ```standalone_crate
//! use kernel::prelude::*;
//!
//! #[config(section = "ledger")]
//! #[derive(serde::Deserialize)]
//! struct LedgerConfig {
//!     currency: String,
//! }
//!
//! struct Ledger {
//!     currency: String,
//! }
//!
//! impl Ledger {
//!     async fn close(&self) {}
//! }
//!
//! #[subsystem(stop = Ledger::close)] // after `settle` has stopped
//! async fn ledger(config: &LedgerConfig) -> kernel::Result<Ledger> {
//!     Ok(Ledger { currency: config.currency.clone() })
//! }
//!
//! #[kernel::every("1h")]
//! async fn settle(ledger: &Ledger) {
//!     println!("settling in {}", ledger.currency);
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> kernel::Result<()> {
//! let kernel = Kernel::builder().set("ledger.currency", "EUR");
//! let currency = kernel.run(async { Ok(ledger::current().currency.clone()) }).await?;
//! assert_eq!(currency, "EUR");
//! # Ok(()) }
//! ```
//!
//! [`run`](Builder::run) and [`boot`](Builder::boot) suit tests. A program ends with
//! [`main`](Builder::main), which owns the runtime, the signals and the exit code, and usually begins
//! with `Kernel::service`, which adds config sources, flags and logs.
//!
//! | To | See |
//! |---|---|
//! | Serve axum and tonic routers | `http::Web`, `http::Layers` |
//! | Read files and variables, and reload them | [`config`](mod@config) |
//! | Run a graph for each tenant or shard | [`key`](macro@key), [`Keyed`] |
//! | Depend on a trait, or on what may be absent | [`interface`], [`Wanted`] |
//! | Gather values from many subsystems | [`Collected`] |
//! | Spawn tasks that marks cannot describe | [`TaskBuilder`], [`Spawner::background`] |
//! | Retry a constructor, or rebuild a subsystem | [`Restart`], [`Handle::restart`] |
//! | Initialize and start in two passes | [`Lifecycle`] |
//! | Watch a kernel | [`Handle`], [`health`], [`event`], [`report`] |
//! | Fork tasks and bind values, with or without a kernel | [`scope`](mod@scope), [`context`] |
//!
//! # Features
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `service` | `Kernel::service`: config, command line, logs and systemd in one call |
//! | `http`, `tls`, `websocket` | The `http` module, TLS on rustls, and the WebSocket helper |
//! | `cli` | The `cli` module: flags for clap |
//! | `systemd`, `watch`, `metrics` | `Builder::systemd`, `watch_config` and `metrics` |
//! | `prometheus` | `Builder::prometheus`: `/metrics` beside the probes |
//! | `cron` | `#[cron]`, `Cron` and `TaskBuilder::cron` |
//! | `schema` | A reference, a sample file and a JSON Schema of the configs |
//! | `yaml`, `dotenv` | YAML config files, and `Builder::env_file` |
//! | `json` | JSON config files, and the JSON and trace forms of the reports |
//! | `testing` | The `testing` module: fault injection and rehearsal |
//!
//! # Public dependencies
//! These crates' types are in our API, so a new major version of one is a new major version of ours:
//!
//! | With | Crates |
//! |---|---|
//! | Any | tokio 1, anyhow 1, serde 1 |
//! | `http` | axum 0.8, http 1, http-body 1, tower-layer 0.3, tower-service 0.3 |
//! | `cli`, `service` | clap 4 |
//! | `schema` | schemars 1 |
//!
//! tracing 0.1 and metrics 0.25 bind us likewise: your subscriber and exporter must use the same ones.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

mod boot;
#[cfg(feature = "cli")]
pub mod cli;
pub mod config;
pub mod context;
mod error;
pub mod event;
pub mod health;
#[cfg(feature = "http")]
pub mod http;
mod inject;
mod macros;
#[cfg(feature = "metrics")]
mod metrics;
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

pub use anyhow::{Error, Result};
pub use boot::{
    App, Builder, Get, Handle, Init, Job, Kernel, KeyError, KeyName, Keyed, Lease, Lifecycle,
    RepeatingTaskBuilder, Restart, Spawner, Start, Stop, TaskBuilder,
};
#[cfg(feature = "cron")]
pub use boot::{Cron, CronError};
pub use context::Context;
pub use error::{Cause, ErrorKind, Failure, KernelError, RecoveryError, Stage};
pub use inject::{Collected, Function, Wanted};
#[doc(inline)]
pub use kernel_core::{
    Declared, FailurePolicy, Input, Interface, Key, LeftOut, NoProviders, Node, Of, Optional,
    PerKey, Phase, Plan, PlanError, PlannedSubsystem, Replacement, Schedule, Subsystem,
};
#[doc(inline)]
pub use macros::attributes::{Providers, config, hooks, input, interface, key, subsystem};
#[doc(inline)]
pub use macros::hooks::{self, check, contribute, cron, every, task};
#[doc(hidden)]
pub use macros::private as __private;
pub use scope::{Stopping, scope};
