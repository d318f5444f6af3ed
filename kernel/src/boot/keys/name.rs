//! The name of a config entry, as a key.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// The name of one entry of a [`#[config(each = ..)]`](macro@crate::config) table: `eu` for
/// `[sources.eu]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyName(pub(super) Arc<str>);

impl Deref for KeyName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for KeyName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for KeyName {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for KeyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
