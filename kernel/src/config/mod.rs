//! Configuration: layered sources, errors that name the key and its origin, and reloading.
//!
//! A type marked `#[config]` is deserialized once, before any subsystem is initialized. Later
//! sources win: serde's defaults, the files in the order given, the environment, then overrides.
//! Nothing in this module prints a value, because any of them may be a password.
//!
//! A config is immutable, except for its [`Reloadable`] fields.

mod cells;
mod entry;
mod environment;
mod error;
mod fault;
mod file;
mod hooks;
mod key;
mod load;
mod merge;
mod origins;
mod pass;
mod reader;
mod redact;
mod reload;
mod reloadable;
mod resolve;
mod scalar;
mod sources;
mod syntax;
mod unknown;

pub use error::{ConfigError, Problem, invalid};
#[doc(hidden)]
pub use hooks::{ConfigHooks, Validator};
pub use origins::Origins;
pub use reload::Reloaded;
pub use reloadable::{Changes, Reloadable};

#[cfg(feature = "watch")]
pub(crate) use file::Stamp;
pub(crate) use reload::Reloader;
pub(crate) use resolve::{Resolved, resolve};
pub(crate) use sources::Sources;
