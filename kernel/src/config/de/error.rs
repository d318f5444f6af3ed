//! The error that serde builds while reading a config. Unlike serde's own, it omits the value.

use std::fmt::Display;

use kernel_core::nearest;
use serde::de::{self, Expected, Unexpected};

use crate::config::model::key::Key;

#[derive(Debug, thiserror::Error)]
#[error("invalid config value")]
pub(in crate::config) struct DeError {
    pub(in crate::config) reason: Reason,
    /// The innermost key that was being read, and its origins.
    pub(in crate::config) place: Option<(Key, Option<String>)>,
}

#[derive(Debug)]
pub(in crate::config) enum Reason {
    /// Written here, so free of values.
    Plain(String),
    /// Written by somebody's `Deserialize`, so it may quote a value.
    Foreign(String),
    /// The field, or `None` for the key itself.
    Missing(Option<&'static str>),
}

impl From<Reason> for DeError {
    fn from(reason: Reason) -> Self {
        Self { reason, place: None }
    }
}

impl DeError {
    pub(in crate::config) fn plain(message: impl Into<String>) -> Self {
        Reason::Plain(message.into()).into()
    }

    pub(in crate::config) fn mismatch(expected: impl Display, found: &str) -> Self {
        Self::plain(format!("expected {expected}, found {found}"))
    }
}

impl de::Error for DeError {
    fn custom<T: Display>(message: T) -> Self {
        Reason::Foreign(message.to_string()).into()
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) => "an integer",
            Unexpected::Float(_) => "a float",
            Unexpected::Char(_) | Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            _ => "something else",
        };
        Self::mismatch(expected, found)
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::plain(format!("expected {expected}"))
    }

    fn invalid_length(length: usize, expected: &dyn Expected) -> Self {
        Self::mismatch(expected, &format!("a length of {length}"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::plain(format!("expected one of `{}`", expected.join("`, `")))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::plain(match nearest(field, expected.iter().copied()) {
            Some(name) => format!("unknown key; did you mean `{name}`?"),
            None => format!("unknown key; expected one of `{}`", expected.join("`, `")),
        })
    }

    fn missing_field(field: &'static str) -> Self {
        Reason::Missing(Some(field)).into()
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::plain(format!("`{field}` is set under two of its names; use one in every source"))
    }
}
