//! Tells operators which keys exist, from the config types and their doc comments.

pub(super) mod fields;
mod render;
mod rows;
mod schema;

use std::fmt;

use kernel_core::Descriptor;
use serde_json::Value;

use self::rows::{Row, Step};
use crate::load::config::Config;
use crate::source::sources::Sources;

/// Every config key of a program, with its type, default, variable and doc comment. Made by
/// `Builder::config_reference`; `Display` gives it as text.
///
/// A config and the types in it describe themselves by deriving `schemars::JsonSchema`. A default
/// is shown if its type is `Serialize`, and never if it is a [secret](super::AsSecret)'s. Derive
/// that on your enums, and on a table that gets its default from the struct around it. A config without
/// `JsonSchema` is listed by the names of its fields alone. serde's aliases are not listed.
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
    pub fn new(configs: &[&'static Descriptor], sources: &Sources) -> Self {
        let schema = schema::of(configs.iter().filter_map(|config| Config::new(config, sources)));
        let mut rows = rows::of(&schema);
        for (variable, key) in sources.alias_keys() {
            let path: Vec<Step> = key.names().map(|name| Step::Name(name.to_owned())).collect();
            let row = rows.iter_mut().find(|row| row.path == path);
            row.into_iter().for_each(|row| row.aliases.push(variable.to_owned()));
        }
        Self { rows, schema, prefix: sources.prefix.clone() }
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
    /// which another file or a variable may set, but marks them `x-required`. Taplo finds it by a
    /// first line `#:schema ./app.schema.json`.
    pub fn to_json_schema(&self) -> String {
        format!("{:#}\n", schema::for_editors(self.schema.clone()))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render::text(&self.rows, self.prefix.as_deref()))
    }
}
