//! Runs a plan: initializes it, starts it, and stops it in reverse.

mod app;
mod builder;
mod checks;
mod configure;
mod driver;
mod frontier;
mod graph;
mod handle;
mod hook;
mod hook_context;
mod journal;
mod lifecycle;
mod log;
mod polling;
mod process;
mod reports;
mod restart;
mod settings;
mod signals;
mod spawner;
mod startup;
mod step;
mod teardown;
mod watchdog;
mod wiring;

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use app::App;
pub use builder::{Builder, Kernel};
pub use handle::Handle;
pub use hook_context::{Init, Start, Stop};
pub use lifecycle::{Lifecycle, SubsystemHooks};
pub use restart::Restart;
#[cfg(feature = "testing")]
pub(crate) use settings::Interceptor;
pub use spawner::Spawner;
pub use wiring::Get;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// No user code runs under this module's locks, so a poisoned one still guards whole data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
