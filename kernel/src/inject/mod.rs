//! Functions and constructors: what they may take and return, and what marks do.

mod collected;
pub(crate) mod constructor;
#[cfg(feature = "cron")]
pub(crate) mod cron;
mod error;
pub(crate) mod function;
mod keys;
pub(crate) mod marks;
pub(crate) mod parameter;
pub(crate) mod stop;
mod verify;
mod wanted;

pub use collected::Collected;
pub use function::Function;
pub use wanted::Wanted;
