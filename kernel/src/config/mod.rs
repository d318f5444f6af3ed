//! Configuration: layered sources, errors that name the key and its origin, and reloading.
//!
//! A type marked `#[config]` is read before any subsystem is initialized. Later
//! sources win: serde's defaults, the files in the order given, the environment, then overrides.
//! Nothing in this module prints a value, because any of them may be a password.
//!
//! A config is immutable, except for its [`Reloadable`] fields.

#[cfg(feature = "schema")]
#[doc(inline)]
pub use kernel_config::{AsSecret, Reference};
#[doc(inline)]
pub use kernel_config::{
    Changes, ConfigError, ConfigPath, Origins, Problem, Reloadable, Reloaded, invalid,
};

pub(crate) use kernel_config::internal::*;
