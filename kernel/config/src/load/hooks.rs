//! What `#[config]` records about a type, with the type erased.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Visitor};

use crate::de::error::DeError;
use crate::de::node::Fields;
use crate::de::trial::Read;
use crate::field::entries::Entries;
use crate::model::user_code::{Erased, contain};

/// A `validate` function, given its config with the type erased.
pub type Validator = fn(&dyn Any) -> anyhow::Result<()>;

/// Gives `{:#?}` of a config with its type erased.
type Describe = fn(&dyn Any) -> Option<String>;

/// Tells which optional traits the config `C` has: where it lacks one, the constant of that name
/// is the one of [`Lacking`].
#[derive(Debug)]
pub struct Traits<C>(PhantomData<C>);

impl<C: Debug + 'static> Traits<C> {
    /// Formats a `C`.
    pub const DEBUG: Option<Describe> =
        Some(|config| Some(format!("{:#?}", config.downcast_ref::<C>()?)));
}

/// See [`Traits`].
pub trait Lacking {
    /// It is not `Debug`.
    const DEBUG: Option<Describe> = None;
    /// It has no schema.
    const SCHEMA: Option<MakeSchema> = None;
}

impl<C> Lacking for Traits<C> {}

#[cfg(feature = "schema")]
type MakeSchema = fn(&mut schemars::SchemaGenerator) -> schemars::Schema;
#[cfg(not(feature = "schema"))]
type MakeSchema = fn();

#[cfg(feature = "schema")]
impl<C: schemars::JsonSchema> Traits<C> {
    /// Describes a `C`.
    pub const SCHEMA: Option<MakeSchema> = Some(C::json_schema);
}

/// How to resolve one config. Only `#[config]` makes these.
#[derive(Debug)]
pub struct ConfigHooks {
    pub(super) section: Option<&'static str>,
    pub(crate) read: Read,
    /// The names of a struct's fields; `None` for a type that takes any key.
    pub(crate) fields: fn() -> Option<Fields>,
    validate: Option<Validator>,
    pub(super) debug: Option<Describe>,
    #[cfg_attr(not(feature = "schema"), expect(dead_code))]
    pub(crate) schema: Option<MakeSchema>,
    /// The fields that have a `#[serde(default = "..")]`.
    pub(crate) own_defaults: Fields,
    /// Whether the section is a table of such configs. All but `read` is then about one of them.
    pub(crate) is_each: bool,
}

impl ConfigHooks {
    /// The hooks of `C`, which reads `section` or else the whole file.
    pub const fn of<C: DeserializeOwned + Send + Sync + 'static>(
        section: Option<&'static str>,
        validate: Option<Validator>,
    ) -> Self {
        Self {
            section,
            read: |reader| Ok(Arc::new(C::deserialize(reader)?)),
            fields: || {
                let mut fields = None;
                drop(C::deserialize(FieldProbe(&mut fields)));
                fields
            },
            validate,
            debug: None,
            schema: None,
            own_defaults: &[],
            is_each: false,
        }
    }

    /// Adds what [`Traits`] and the attributes of the fields tell.
    pub const fn with(
        self,
        debug: Option<Describe>,
        schema: Option<MakeSchema>,
        own_defaults: Fields,
    ) -> Self {
        Self { debug, schema, own_defaults, ..self }
    }

    /// Reads a `C` from each entry of the section, into [`Entries`].
    pub const fn each<C: DeserializeOwned + Send + Sync + 'static>(self) -> Self {
        let read: Read = |reader| {
            let entries = BTreeMap::<String, C>::deserialize(reader)?.into_iter();
            let entries = entries.map(|(name, entry)| (name.into(), Arc::new(entry) as Erased));
            Ok(Arc::new(Entries::new(entries.collect())))
        };
        Self { read, is_each: true, ..self }
    }

    /// The names that the section may hold; `None` if it may hold any.
    pub(crate) fn keys(&self) -> Option<Fields> {
        if self.is_each { None } else { contain(self.fields).flatten() }
    }

    /// It holds the values, so it must never be shown.
    pub(super) fn describe(&self, config: &Erased) -> Option<String> {
        let describe = |config: &Erased| contain(|| self.debug?(&**config)).flatten();
        let Some(entries) = config.downcast_ref::<Entries>() else { return describe(config) };
        let line = |(name, entry)| Some(format!("{name:?}: {}\n", describe(entry)?));
        entries.current().iter().map(line).collect()
    }

    pub(crate) fn validates(&self) -> bool {
        self.validate.is_some()
    }

    pub(crate) fn validate(&self, config: &Erased) -> anyhow::Result<()> {
        self.validate.map_or(Ok(()), |validate| validate(&**config))
    }
}

/// Learns a struct's fields without reading any.
struct FieldProbe<'a>(&'a mut Option<Fields>);

impl<'de> Deserializer<'de> for FieldProbe<'_> {
    type Error = DeError;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, DeError> {
        Err(DeError::plain(""))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
