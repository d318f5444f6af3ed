//! What users see when the configuration is wrong.

use std::fmt;

use super::key::Key;

/// Everything that is wrong with the configuration. It never holds a value.
///
/// Its `Display` also shows the warnings.
///
/// To get past a mistake, the kernel calls a config's `Deserialize` again with a made-up value in its
/// place, so that must have no side effects. If none of those values fits a required field, the fields
/// that are missing after it show on the next run. Validation runs once a config has been read
/// without a mistake.
///
/// ```standalone_crate
/// use kernel::config::ConfigError;
/// use kernel::prelude::*;
///
/// #[config(section = "db")]
/// #[derive(serde::Deserialize)]
/// struct Db {
///     url: String,
///     pool: u8,
/// }
///
/// let error = Kernel::builder().set("db.pool", "many").check().unwrap_err();
/// let error: &ConfigError = error.reason().and_then(|reason| reason.downcast_ref()).unwrap();
/// let keys: Vec<_> = error.problems().iter().filter_map(|problem| problem.key()).collect();
/// assert_eq!(keys, ["db.pool", "db.url"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl ConfigError {
    pub(crate) fn new(problems: Vec<Problem>, warnings: Vec<Problem>) -> Self {
        Self { problems, warnings }
    }

    /// An error that concerns no key and no source.
    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::new(vec![Problem::new(None, None, message)], Vec::new())
    }

    #[doc(hidden)]
    pub fn not_resolved() -> Self {
        Self::other("there is nothing to reload before the kernel has read its config")
    }

    /// The mistakes; at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("invalid configuration:")?;
        self.problems.iter().try_for_each(|problem| write!(f, "\n  {problem}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\n  warning: {warning}"))
    }
}

impl std::error::Error for ConfigError {}

/// One mistake in the configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    key: Option<String>,
    origin: Option<String>,
    message: String,
}

impl Problem {
    pub(crate) fn new(
        key: Option<&Key>,
        origin: Option<String>,
        message: impl Into<String>,
    ) -> Self {
        let key = key.filter(|key| !key.is_root()).map(Key::to_string);
        Self { key, origin, message: message.into() }
    }

    /// A mistake in a source as a whole.
    pub(crate) fn at(origin: impl fmt::Display, message: impl Into<String>) -> Self {
        Self::new(None, Some(origin.to_string()), message)
    }

    pub(crate) fn with_note(self, note: &str) -> Self {
        Self { message: format!("{} ({note})", self.message), ..self }
    }

    /// The key, such as `db.replicas[0].url`. `None` when a whole source is wrong.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// `path:line:column`, a path, a variable's name or `--set key`; a comma-separated list when
    /// the key is a table with several sources. `None` when nothing sets the key.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }

    /// What is wrong. The wording may change between versions.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        if let Some(key) = &self.key {
            write!(f, "`{key}`: ")?;
        }
        f.write_str(&self.message)
    }
}

/// The error of a validation function that blames one key, so that it is reported with that key's
/// origin. `key` is relative to the config's section: `"port"`, `"replicas[0].url"`.
///
/// Any other error is reported with the origins of the whole section.
///
/// ```
/// #[kernel::config(section = "pool", validate = ordered)]
/// #[derive(serde::Deserialize)]
/// struct Pool {
///     min: u32,
///     max: u32,
/// }
///
/// fn ordered(pool: &Pool) -> kernel::Result<()> {
///     if pool.max < pool.min {
///         return Err(kernel::config::invalid("max", "must not be less than `min`"));
///     }
///     Ok(())
/// }
/// # fn main() {}
/// ```
pub fn invalid(key: &str, message: impl fmt::Display) -> anyhow::Error {
    Invalid { key: key.to_owned(), message: message.to_string() }.into()
}

#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {message}")]
pub(crate) struct Invalid {
    pub(crate) key: String,
    pub(crate) message: String,
}
