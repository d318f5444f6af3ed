//! Configuration: layered sources, errors that name the key and its origin, and reloading.
//!
//! A type marked `#[config]` is read before any subsystem is initialized. Later
//! sources win: serde's defaults, the files in the order given, the environment, then overrides.
//! Nothing in this module prints a value, because any of them may be a password.
//!
//! A config is immutable, except for its [`Reloadable`] fields.

// Rooms, lowest first: `model`, `source`, `field`, `de`, `load`, `reload`, `reference`.

mod de;
mod field;
mod load;
mod model;
#[cfg(feature = "schema")]
mod reference;
mod reload;
mod source;

pub use field::path::ConfigPath;
pub use field::reloadable::{Changes, Reloadable};
#[doc(hidden)]
pub use load::hooks::{ConfigHooks, Lacking, Traits, Validator};
pub use load::origins::Origins;
pub use model::error::{ConfigError, Problem, invalid};
#[cfg(feature = "schema")]
pub use reference::{Reference, fields::AsSecret};
pub use reload::reloader::Reloaded;

#[allow(unused_imports, reason = "the built-in sections are behind features")]
pub(crate) use load::check::{Check, Objection};
#[cfg(feature = "cli")]
pub(crate) use model::key::split_assignment;
pub(crate) use reload::reloader::Reloader;
#[cfg(feature = "watch")]
pub(crate) use source::file::Stamp;
#[allow(unused_imports, reason = "callers may leave its type unnamed")]
pub(crate) use source::sources::Snapshot;
pub(crate) use source::sources::Sources;
