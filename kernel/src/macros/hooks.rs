//! The marks: what a function or a method is run as.
//!
//! Unless it is a `#[contribute]`, a marked function or method returns `()` or a `Result` whose error
//! converts into [`Error`](crate::Error) or is a `Box<dyn Error>`. A duration is a literal such as
//! `"500ms"` or `"1m 30s"`, or an expression that gives a [`Duration`](std::time::Duration). That is
//! evaluated once, and zero fails the subsystem's start.
//!
//! # On a free function
//! Written as `#[kernel::task]`, a mark makes a subsystem that has that one mark. The parameters are
//! its dependencies, as for [`#[subsystem]`](macro@crate::subsystem), and a
//! [`Stopping`](crate::Stopping), under that name, where the mark allows one. The mark's own arguments
//! may use the parameters, and those of `#[subsystem]` may follow them. On a task, `restart` is the mark's.
//!
//! Nothing can depend on such a subsystem, so even without `restart` it is rebuilt when what it uses restarts.
//!
//! ```
//! use std::time::Duration;
//! use kernel::prelude::*;
//!
//! #[config(section = "sessions")]
//! #[derive(serde::Deserialize)]
//! struct Sessions {
//!     sweep_seconds: u64,
//! }
//!
//! #[kernel::every(Duration::from_secs(config.sweep_seconds), optional)]
//! async fn sweep(config: &Sessions) {}
//! ```
//!
//! # On a method
//! Marks go in the `#[subsystem] impl`, or in a [`#[kernel::hooks]`](macro@crate::hooks) `impl` beside
//! a struct with `#[inject]` fields, and need no import. The method takes `&self` or
//! `self: Arc<Self>`, and the mark's arguments may use `self`. A mark cannot be inside `cfg_attr`: put
//! `#[cfg]` on the method.

/// Spawns the function or method as a task, under its own name.
///
/// With a [`Stopping`](crate::Stopping) parameter, the task is asked to end and awaited. Without one,
/// it is cancelled. If it fails, so does the subsystem, unless the mark says `restart`, which never
/// gives up, or `restart = ` a [`Restart`](crate::Restart).
///
/// ```
/// use kernel::prelude::*;
/// use kernel::Stopping;
///
/// struct Outbox;
///
/// #[subsystem]
/// impl Outbox {
///     fn new() -> Self {
///         Self
///     }
///
///     #[task(restart)]
///     async fn deliver(&self, stopping: Stopping) -> kernel::Result<()> {
///         stopping.requested().await;
///         println!("sending what is left");
///         Ok(())
///     }
/// }
/// ```
pub use kernel_macros::task;

/// Runs the function or method at once, and then on a period.
///
/// Runs never overlap, and missed ticks are skipped. A failed run is logged, shown in health and
/// followed by the next. A run in flight at shutdown is awaited, and may take a
/// [`Stopping`](crate::Stopping) to end sooner.
///
/// ```
/// use std::time::Duration;
/// use kernel::prelude::*;
///
/// struct Sessions {
///     lifetime: Duration,
/// }
///
/// #[subsystem]
/// impl Sessions {
///     fn new() -> Self {
///         Self { lifetime: Duration::from_secs(600) }
///     }
///
///     #[every("1h")]
///     async fn report(&self) {}
///
///     #[every(self.lifetime / 10)]
///     async fn expire(&self) -> std::io::Result<()> {
///         Ok(())
///     }
/// }
/// ```
pub use kernel_macros::every;

/// Runs the function or method at the times of a cron expression, in UTC or in a `zone`. Needs the
/// `cron` feature, whose `kernel::Cron` describes the syntax.
///
/// A literal is checked by the compiler. Either argument may also be an expression over `self`, or
/// over the parameters of a free function: a string, or for the schedule a `Cron`. Failures and the
/// stop are as for [`macro@every`].
///
/// ```
/// # #[cfg(feature = "cron")] {
/// use kernel::prelude::*;
///
/// struct Sessions;
///
/// #[subsystem]
/// impl Sessions {
///     fn new() -> Self {
///         Self
///     }
///
///     #[cron("0 3 * * *", zone = "Europe/Berlin")]
///     async fn purge(&self) {}
/// }
/// # }
/// ```
pub use kernel_macros::cron;

/// Runs the function or method on a period as a health check, under its own name.
///
/// A run fails if it returns an error or outlasts `timeout`, which defaults to the period. See
/// [`Start::health_check`](crate::Start::health_check).
///
/// ```
/// use kernel::prelude::*;
///
/// struct Spool;
///
/// #[subsystem]
/// impl Spool {
///     fn new() -> Self {
///         Self
///     }
///
///     #[check("5s", timeout = "1s")]
///     fn present(&self) -> std::io::Result<()> {
///         std::fs::metadata("/var/spool/shop").map(drop)
///     }
/// }
/// ```
pub use kernel_macros::check;

/// Adds what the function or method returns to the group of its type, for a [`Collected`](crate::Collected).
///
/// A method is not `async`, and runs once the value exists; a free function may be `async`. If it returns
/// a `Result`, the group is that of the `Ok` type, and an error fails the subsystem's start.
///
/// ```
/// use std::sync::Arc;
/// use kernel::prelude::*;
///
/// struct Command(Box<dyn Fn() -> String + Send>);
///
/// struct Version(&'static str);
///
/// #[subsystem]
/// impl Version {
///     fn new() -> Self {
///         Self("1.2.0")
///     }
///
///     #[contribute]
///     fn command(self: Arc<Self>) -> Command {
///         Command(Box::new(move || self.0.to_owned()))
///     }
/// }
/// ```
pub use kernel_macros::contribute;

/// Runs the method when the subsystem stops: after its dependents have stopped and its tasks have
/// ended, while its dependencies still run.
///
/// It may take `self`. If a clone of the `Arc` is then still held elsewhere, the stop fails with an
/// error that says so. A subsystem has one `#[stop]`, which does not run if the constructor failed.
///
/// ```
/// use std::io::{BufWriter, Stdout, Write, stdout};
/// use std::sync::Mutex;
/// use kernel::prelude::*;
///
/// struct Audit(Mutex<BufWriter<Stdout>>);
///
/// #[subsystem]
/// impl Audit {
///     fn new() -> Self {
///         Self(Mutex::new(BufWriter::new(stdout())))
///     }
///
///     #[stop]
///     fn flush(self) -> std::io::Result<()> {
///         self.0.into_inner().unwrap().flush()
///     }
/// }
/// ```
pub use kernel_macros::stop;
