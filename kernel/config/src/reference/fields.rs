//! The schemas of the kernel's own field types.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::field::path::ConfigPath;
use crate::field::reloadable::Reloadable;

/// Our keywords in a schema.
pub(super) const RELOADS: &str = "x-reloadable";
pub(super) const TYPE_NAME: &str = "x-type";
pub(super) const SECRET: &str = "writeOnly";

/// Marks a field as a secret string in the [`Reference`](crate::Reference), which then
/// never shows its default. It also describes types that have no schema, such as `SecretString`.
///
/// Text, or a list of it, whose name ends in a word such as `password`, `secret`, `token` or `api_key` counts as
/// a secret without it. For any other type, use `#[schemars(extend("writeOnly" = true))]`.
///
/// ```
/// use kernel::config::AsSecret;
///
/// #[kernel::config(section = "db")]
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Db {
///     #[schemars(with = "AsSecret")]
///     url: String,
/// }
/// ```
#[derive(Debug)]
pub enum AsSecret {}

impl JsonSchema for AsSecret {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", SECRET: true })
    }
}

impl JsonSchema for ConfigPath {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "ConfigPath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", TYPE_NAME: "path" })
    }
}

impl<T: JsonSchema> JsonSchema for Reloadable<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Reloadable_{}", T::schema_name()).into()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("kernel::Reloadable<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<T>();
        schema.insert(RELOADS.to_owned(), true.into());
        schema
    }
}
