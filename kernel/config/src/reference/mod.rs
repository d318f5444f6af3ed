//! Tells operators which keys exist, from the config types and their doc comments.

// Modules, lowest first: `fields`, `schema`, `rows`, `render`.

pub(super) mod fields;
mod render;
mod rows;
mod schema;

use std::fmt;

use kernel_core::Descriptor;
use serde_json::Value;

use self::rows::Row;

/// Every config key of a program, with its type, default, variable and doc comment. Made by
/// `Builder::config_reference`; `Display` gives it as text.
///
/// A config and the types in it describe themselves by deriving `schemars::JsonSchema`. A default
/// is shown if its type is `Serialize`, and never if it is a [secret](super::AsSecret)'s.
///
/// ```standalone_crate
/// use kernel::prelude::*;
///
/// #[config(section = "db")]
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Db {
///     /// Where the database is.
///     url: String,
/// }
///
/// let reference = Kernel::builder().env_prefix("APP").config_reference();
/// let row = "| `db.url` | string | required | `APP_DB__URL` | Where the database is. |";
/// assert!(reference.to_markdown().contains(row));
/// ```
#[derive(Clone, Debug)]
pub struct Reference {
    schema: Value,
    rows: Vec<Row>,
    /// Includes its underscore.
    prefix: Option<String>,
}

impl Reference {
    #[doc(hidden)]
    pub fn new(configs: &[&'static Descriptor], prefix: Option<String>) -> Self {
        let schema = schema::of(configs);
        Self { rows: rows::of(&schema), schema, prefix }
    }

    /// A table with a row for each key.
    pub fn to_markdown(&self) -> String {
        render::markdown(&self.rows, self.prefix.as_deref())
    }

    /// A TOML file with every key commented out, at its default. It loads once the keys that it
    /// marks as required are filled in.
    pub fn to_sample(&self) -> String {
        render::sample(&self.rows, self.prefix.as_deref())
    }

    /// A JSON Schema (draft 7) of a config file, for editors. It does not demand the required keys,
    /// which another file or a variable may set, but marks them `x-required`.
    pub fn to_json_schema(&self) -> String {
        format!("{:#}\n", schema::for_editors(self.schema.clone()))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render::text(&self.rows, self.prefix.as_deref()))
    }
}
