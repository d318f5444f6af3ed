//! The serde deserializer over the layered sources.

use std::sync::Arc;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess, Visitor};

use super::error::{DeError, Reason};
use super::merge::{self, Stack};
use super::pass::Pass;
use super::scalar;
use crate::config::field::cells;
use crate::config::model::entry::{Entry, Origin, Value, list_origins};
use crate::config::model::key::{Key, variant};

/// Reads one key.
pub(in crate::config) struct Reader<'a> {
    pub(in crate::config) pass: &'a Pass<'a>,
    pub(in crate::config) key: Key,
    /// Empty only for a section that no source mentions.
    pub(in crate::config) stack: Stack,
}

impl<'a> Reader<'a> {
    /// Runs `read`, and blames this key for an error that no key under it has been blamed for.
    pub(in crate::config) fn blame<T>(
        self,
        read: impl FnOnce(Self) -> Result<T, DeError>,
    ) -> Result<T, DeError> {
        let (key, stack) = (self.key.clone(), self.stack.clone());
        cells::within(&key, || read(self)).map_err(|mut error| {
            // A scalar hides the layers below it.
            let is_table = stack.last().is_some_and(|top| top.members().is_some());
            let visible = &stack[if is_table { 0 } else { stack.len().saturating_sub(1) }..];
            let origins = list_origins(visible.iter().map(|entry| &entry.origin));
            error.place.get_or_insert((key, origins));
            error
        })
    }

    /// The entry that wins.
    fn top(&self) -> Result<&Arc<Entry>, DeError> {
        let top = self.stack.last().ok_or(Reason::Missing(None))?;
        match &top.value {
            Value::Unreadable(reason) => Err(DeError::plain(reason)),
            _ => Ok(top),
        }
    }

    fn leaf(&self) -> Result<&Entry, DeError> {
        let top = self.top()?;
        self.pass.record(self.key.clone(), Some(top));
        Ok(top)
    }

    fn refuse(&self, expected: &str, reason: Option<String>) -> DeError {
        match (self.top(), reason) {
            (Err(error), _) => error,
            (Ok(_), Some(reason)) => DeError::plain(reason),
            (Ok(top), None) => DeError::mismatch(expected, top.kind()),
        }
    }

    /// The members of a table. `fields` is `None` when the type takes any key.
    fn members(&self, fields: Option<&[&str]>) -> Result<Vec<(String, Self)>, DeError> {
        let tables = merge::tables(&self.stack).map_err(|why| self.refuse("a table", why))?;
        let own = fields.unwrap_or_default();
        let sections = self.pass.sections.iter().filter_map(|s| self.key.step_towards(&s.key));
        let known: Vec<&str> = own.iter().copied().chain(sections).collect();
        tables.iter().for_each(|table| table.expect(&known));

        let is_section = |name: &str| {
            let key = self.key.child(name);
            self.pass
                .sections
                .iter()
                .any(|s| s.key == key && !(s.is_built_in && own.contains(&name)))
        };
        for name in own.iter().filter(|name| !is_section(name)) {
            self.pass.record(self.key.child(name), None);
        }
        let mut members = Vec::new();
        for (name, slot) in merge::slots(&tables, &known) {
            let is_field = own.contains(&name.as_str());
            let is_others = is_section(&name) || (!is_field && known.contains(&name.as_str()));
            let is_unknown = fields.is_some() && !is_field;
            // Not even `deny_unknown_fields` gets to see a variable that only shares the prefix.
            if is_others || (is_unknown && self.key.is_root() && slot.is_only_variables()) {
                continue;
            }
            if !is_unknown {
                slot.claim();
            }
            let key = self.key.child(&name);
            self.pass.leaves.borrow_mut().remove(&key);
            let stack = slot.stack(&mut self.pass.stamps.borrow_mut());
            members.push((name, Self { pass: self.pass, key, stack }));
        }
        Ok(members)
    }

    fn table<'de, V: Visitor<'de>>(
        self,
        fields: Option<&[&str]>,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        visitor.visit_map(Members::new(self.members(fields)?))
    }

    /// The variant that the top layer names, with what the layers say about its content.
    fn variant(&self, variants: &[&str]) -> Result<(String, Self), DeError> {
        let tables = merge::tables(&self.stack).map_err(|why| self.refuse("a table", why))?;
        let top = &tables[tables.len().saturating_sub(1)..];
        let mut named = merge::slots(top, variants).into_keys();
        let (Some(name), None) = (named.next(), named.next()) else {
            let variants = variants.join("`, `");
            return Err(DeError::plain(format!("expected a table with one key of `{variants}`")));
        };
        let slot = merge::slots(&tables, variants).remove(&name).unwrap_or_default();
        slot.claim();
        top.iter().for_each(|table| table.expect(variants));
        let stack = slot.stack(&mut self.pass.stamps.borrow_mut());
        let key = self.key.child(&name);
        Ok((name, Self { pass: self.pass, key, stack }))
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
            visitor.$visit(scalar::integer(self.leaf()?, <$type>::MIN, <$type>::MAX)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = DeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        if self.stack.is_empty() {
            return self.table(None, visitor);
        }
        match &self.top()?.value {
            Value::Table(_) | Value::Segment(_) => self.table(None, visitor),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Boolean(_) => self.deserialize_bool(visitor),
            Value::Float(_) => self.deserialize_f64(visitor),
            Value::Integer(text) if text.parse::<i64>().is_ok() => self.deserialize_i64(visitor),
            Value::Integer(text) if text.starts_with('-') => self.deserialize_i64(visitor),
            Value::Integer(_) => self.deserialize_u64(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_f32(scalar::float(self.leaf()?)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_f64(scalar::float(self.leaf()?)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_bool(scalar::boolean(self.leaf()?)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        match &self.leaf()?.value {
            Value::String(text) | Value::Text(text) | Value::Datetime(text) => {
                visitor.visit_str(text)
            }
            // Some types ask for a string and take a number as well.
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        match self.stack.last() {
            None => visitor.visit_none(),
            Some(top) if matches!(&top.value, Value::Text(text) if text.is_empty()) => {
                self.leaf()?;
                visitor.visit_none()
            }
            Some(_) => visitor.visit_some(self),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        merge::tables(&self.stack).map_err(|why| self.refuse("an empty table", why))?;
        self.members(Some(&[]))?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        if name != cells::MARKER {
            return visitor.visit_newtype_struct(self);
        }
        let value = visitor.visit_newtype_struct(self)?;
        cells::note_last_as_read();
        Ok(value)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        let top = self.top()?;
        let items = merge::items(&self.stack).map_err(|why| self.refuse("a list", why))?;
        if items.is_empty() {
            self.pass.record(self.key.clone(), Some(top));
        }
        let mut items = Items { parent: &self, items: items.into_iter().enumerate() };
        let value = visitor.visit_seq(&mut items)?;
        match items.items.len() {
            0 => Ok(value),
            extra => Err(DeError::plain(format!("the list has {extra} more than its type holds"))),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, DeError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.table(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let is_scalar = self.stack.last().is_some_and(|top| top.text().is_some());
        match (name, fields) {
            ("Duration", ["secs", "nanos"]) if is_scalar => {
                let duration = scalar::duration(self.leaf()?)?;
                let parts = [duration.as_secs(), duration.subsec_nanos().into()];
                visitor.visit_seq(SeqDeserializer::new(parts.into_iter()))
            }
            // How `toml::value::Datetime` asks for its text.
            ("$__toml_private_Datetime", &[field]) if is_scalar => {
                let text = self.leaf()?.text().unwrap_or_default();
                visitor.visit_map(MapDeserializer::new([(field, text)].into_iter()))
            }
            _ => self.table(Some(fields), visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let top = self.top()?.clone();
        let name = match &top.value {
            Value::String(name) => variant(name, variants),
            Value::Text(name) if !name.trim_start().starts_with('{') => variant(name, variants),
            Value::Text(_) | Value::Table(_) | Value::Segment(_) => {
                let members = Members::new(vec![self.variant(variants)?]);
                return visitor.visit_enum(MapAccessDeserializer::new(members));
            }
            _ => return Err(DeError::mismatch(&visitor as &dyn Expected, top.kind())),
        };
        self.leaf()?;
        visitor.visit_enum(name.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf identifier }
}

struct Members<'a> {
    members: std::vec::IntoIter<(String, Reader<'a>)>,
    value: Option<Reader<'a>>,
}

impl<'a> Members<'a> {
    fn new(members: Vec<(String, Reader<'a>)>) -> Self {
        Self { members: members.into_iter(), value: None }
    }
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = DeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, DeError> {
        let Some((name, value)) = self.members.next() else { return Ok(None) };
        // A key is text too, so that a map can have numbers or enums for keys.
        let origin = value.stack.last().map(|top| top.origin.clone());
        let origin = origin.unwrap_or_else(|| Origin::Override(name.as_str().into()));
        let pass = Pass::new(&[]);
        let stack = vec![Entry::new(origin, Value::Text(name))];
        let key = Reader { pass: &pass, key: value.key.clone(), stack }
            .blame(|reader| seed.deserialize(reader))
            // Reported now, so not again as an unknown key.
            .inspect_err(|_| value.stack.iter().for_each(|entry| entry.claim()))?;
        self.value = Some(value);
        Ok(Some(key))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, DeError> {
        let value = self.value.take().ok_or(Reason::Missing(None))?;
        value.blame(|reader| seed.deserialize(reader))
    }
}

struct Items<'a> {
    parent: &'a Reader<'a>,
    items: std::iter::Enumerate<std::vec::IntoIter<Stack>>,
}

impl<'de> serde::de::SeqAccess<'de> for Items<'_> {
    type Error = DeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, DeError> {
        let Some((index, stack)) = self.items.next() else { return Ok(None) };
        let item = Reader { pass: self.parent.pass, key: self.parent.key.item(index), stack };
        item.blame(|reader| seed.deserialize(reader)).map(Some)
    }
}
