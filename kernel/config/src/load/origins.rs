//! Which source won for each key.

use std::collections::BTreeMap;
use std::fmt;

use crate::de::leaves::Leaves;

/// Each key of the plan's configs with the source that won, and the warnings. It holds no values.
///
/// `Display` gives one key a line, then the warnings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins {
    keys: BTreeMap<String, String>,
    warnings: Vec<String>,
}

impl Origins {
    pub(crate) fn new<'a>(leaves: impl Iterator<Item = &'a Leaves>, warnings: Vec<String>) -> Self {
        let keys = leaves.flatten().map(|(key, entry)| {
            let origin = entry.as_ref().map(|entry| entry.origin.to_string());
            (key.to_string(), origin.unwrap_or_else(|| "default".to_owned()))
        });
        Self { keys: keys.collect(), warnings }
    }

    #[doc(hidden)]
    pub fn add_warning(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Where `key` was set: `path:line:column`, a variable's name, `--set key` or `default`. A
    /// variable from a `.env` file is `NAME (path:line)`. An unused serde alias is `default` too.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.get(key).map(String::as_str)
    }

    /// Every key with its origin, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.keys.iter().map(|(key, origin)| (key.as_str(), origin.as_str()))
    }

    /// What looks wrong but does not stop a boot, such as an unknown key.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for Origins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.keys.keys().map(|key| key.chars().count()).max().unwrap_or(0).min(60);
        self.iter().try_for_each(|(key, origin)| writeln!(f, "{key:width$}  {origin}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}
