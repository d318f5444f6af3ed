//! What `#[config]` records about a type, with the type erased.

use std::any::Any;
use std::sync::Arc;

use kernel_core::Descriptor;
use serde::de::{DeserializeOwned, Deserializer, Visitor};

use crate::config::de::error::DeError;
use crate::config::de::reader::Reader;
use crate::config::model::key::Key;
use crate::config::model::user_code::Erased;

type Fields = &'static [&'static str];

/// A `validate` function, given its config with the type erased.
pub type Validator = fn(&dyn Any) -> crate::Result<()>;

/// How to resolve one config. Only `#[config]` makes these.
#[derive(Debug)]
pub struct ConfigHooks {
    section: Option<&'static str>,
    pub(in crate::config) read: fn(Reader<'_>) -> Result<Erased, DeError>,
    /// The names of a struct's fields; `None` for a type that takes any key.
    pub(in crate::config) fields: fn() -> Option<Fields>,
    validate: Option<Validator>,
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
        }
    }

    pub(in crate::config) fn from(descriptor: &Descriptor) -> Option<&'static Self> {
        (descriptor.hooks)().downcast_ref()
    }

    pub(in crate::config) fn section(&self) -> Key {
        let names = self.section.into_iter().flat_map(|section| section.split('.'));
        names.fold(Key::default(), |key, name| key.child(name))
    }

    pub(in crate::config) fn validates(&self) -> bool {
        self.validate.is_some()
    }

    pub(in crate::config) fn validate(&self, config: &Erased) -> crate::Result<()> {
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
