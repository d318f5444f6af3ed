//! Runs a plan: initializes it, starts it, and stops it in reverse.
//!
//! Rooms, lowest first: `journal`, `state`, `subsystem`, `engine`, `builder`, `process`.

mod builder;
mod engine;
mod journal;
mod process;
mod state;
mod subsystem;

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub(crate) use crate::context::LiveSlot;
pub use builder::app::App;
pub use builder::{Builder, Kernel};
#[cfg(feature = "service")]
pub(crate) use builder::{Companion, load::BuiltIn};
pub(crate) use journal::subsystem_span;
pub use process::job::{Job, JobParameter, JobValues};
pub use state::handle::Handle;
pub use state::restart::Restart;
#[cfg(feature = "testing")]
pub(crate) use state::settings::Interceptor;
#[cfg(feature = "service")]
pub(crate) use state::settings::{Deadlines, Settings};
pub use subsystem::constructed::{Constructed, StopFn};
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

/// How long cancelled code has to be dropped. Only code that does not yield needs more.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
/// Users' code in flight.
pub(crate) type Running<T = ()> = BoxFuture<'static, crate::Result<T>>;

/// No user code runs under this module's locks, so a poisoned one still guards whole data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
