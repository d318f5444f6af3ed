//! The configuration of the `kernel` framework. Use it through `kernel::config`.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(unreachable_pub)]

mod de;
mod field;
mod format;
mod load;
mod model;
#[cfg(feature = "schema")]
mod reference;
mod reload;
mod source;

pub use field::path::ConfigPath;
pub use field::reloadable::{Changes, Reloadable};
pub use load::origins::Origins;
pub use model::error::{ConfigError, Problem, invalid};
#[cfg(feature = "schema")]
pub use reference::{Reference, fields::AsSecret};
pub use reload::reloader::Reloaded;

/// What `kernel` and its macros need. Not a stable API.
#[doc(hidden)]
pub mod internal {
    pub use crate::field::entries::{Entries, EntryMap};
    pub use crate::field::ranked::Ranked;
    pub use crate::load::check::{Check, Objection};
    pub use crate::load::hooks::{ConfigHooks, Lacking, Traits, Validator};
    pub use crate::load::loader::Request;
    pub use crate::model::key::split_assignment;
    pub use crate::reload::reloader::Reloader;
    pub use crate::reload::resolve::Resolved;
    pub use crate::source::file::Stamp;
    pub use crate::source::snapshot::Snapshot;
    pub use crate::source::sources::{FileKind, Sources};
}
