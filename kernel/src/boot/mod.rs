//! Runs a plan: initializes it, starts it, and stops it in reverse.

mod builder;
mod engine;
mod journal;
mod keys;
mod process;
mod state;
mod subsystem;

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kernel_core::machine::CANCEL_GRACE;

pub(crate) use crate::context::LiveSlot;
pub use builder::app::App;
pub use builder::{Builder, Kernel};
#[cfg(feature = "service")]
pub(crate) use builder::{Companion, load::BuiltIn};
pub(crate) use journal::subsystem_span;
/// ```
/// use std::time::Duration;
/// use kernel::Restart;
/// use kernel::prelude::*;
///
/// const TEN_AN_HOUR: Restart = Restart::new().limit(10, Duration::from_secs(3600));
///
/// struct Feed;
///
/// #[subsystem]
/// impl Feed {
///     fn new() -> Self {
///         Self
///     }
///
///     #[task(restart = TEN_AN_HOUR)]
///     async fn follow(&self) -> kernel::Result<()> {
///         std::future::pending().await
///     }
/// }
/// ```
#[doc(inline)]
pub use kernel_core::machine::Restart;
pub use keys::{KeyError, KeyName, Keyed, Lease, key_set};
pub use process::job::{Job, JobParameter, JobValues};
pub use state::handle::Handle;
#[cfg(feature = "http")]
pub(crate) use state::requests::AlsoAwaitedBy;
#[cfg(feature = "testing")]
pub(crate) use state::settings::Interceptor;
#[cfg(feature = "service")]
pub(crate) use state::settings::{Deadlines, Settings};
pub use subsystem::constructed::{Constructed, Constructor, StopFn};
pub(crate) use subsystem::constructed::{NamedStop, RunStop, take_back};
#[cfg(feature = "cron")]
pub use subsystem::cron::{Cron, CronError};
pub(crate) use subsystem::env::HookEnv;
pub use subsystem::hook_context::{Init, Start, Stop};
pub use subsystem::hooks::SubsystemHooks;
pub use subsystem::lifecycle::Lifecycle;
#[cfg(feature = "http")]
pub(crate) use subsystem::live_collector::LiveCollector;
pub use subsystem::spawner::Spawner;
pub use subsystem::task_builder::{RepeatingTaskBuilder, TaskBuilder};
pub use subsystem::wiring::Get;
#[cfg(feature = "service")]
pub(crate) use {journal::is_subsystem_span, process::output};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
/// Users' code in flight.
pub(crate) type Running<T = ()> = BoxFuture<'static, crate::Result<T>>;

/// No user code runs under this crate's locks, so a poisoned one still guards whole data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
