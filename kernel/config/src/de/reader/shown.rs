//! What a visitor is shown.
//!
//! Whatever names a visitor's type is compiled again for each of users' types. So the reader decides
//! without one, and there is a single type each of table, list and literal.

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::Reader;
use super::access::Parts;
use crate::de::error::{Clue, DeError, Reason, Scalar};

pub(super) enum Shown<'de> {
    Unit,
    None,
    Literal(Literal<'de>),
    Table(Table<'de>),
    List(Parts<'de>),
}

impl<'de> Shown<'de> {
    pub(super) fn to<V: Visitor<'de>>(
        shown: Result<Self, DeError>,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        match shown? {
            Self::Unit => visitor.visit_unit(),
            Self::None => visitor.visit_none(),
            Self::Literal(literal) => literal.deserialize_any(visitor),
            Self::Table(table) => visitor.visit_map(table),
            Self::List(mut items) => {
                let value = visitor.visit_seq(&mut items)?;
                all_read(&items)?;
                Ok(value)
            }
        }
    }
}

fn all_read(items: &Parts<'_>) -> Result<(), DeError> {
    match items.remaining() {
        0 => Ok(()),
        extra => Err(DeError::plain(format!("the list has {extra} more than its type holds"))
            .with(Clue::Lossy)),
    }
}

/// A value that is the same whatever a type asks for.
#[derive(Clone, Copy)]
pub(super) enum Literal<'de> {
    Boolean(bool),
    Float(f64),
    I64(i64),
    U64(u64),
    I128(i128),
    U128(u128),
    Text(&'de str),
    /// No type accepts it.
    Poison,
}

/// An integer is shown in the first type that holds it, in the order of the `toml` crate.
impl From<Scalar> for Literal<'_> {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Boolean(value) => Self::Boolean(value),
            Scalar::Float(value) => Self::Float(value),
            Scalar::Integer(value) => match (value.try_into(), value.try_into()) {
                (Ok(signed), _) => Self::I64(signed),
                (_, Ok(unsigned)) => Self::U64(unsigned),
                _ => Self::I128(value),
            },
        }
    }
}

impl<'de> Deserializer<'de> for Literal<'de> {
    type Error = DeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        match self {
            Self::Boolean(value) => visitor.visit_bool(value),
            Self::Float(value) => visitor.visit_f64(value),
            Self::I64(value) => visitor.visit_i64(value),
            Self::U64(value) => visitor.visit_u64(value),
            Self::I128(value) => visitor.visit_i128(value),
            Self::U128(value) => visitor.visit_u128(value),
            Self::Text(text) => visitor.visit_borrowed_str(text),
            Self::Poison => visitor.visit_bytes(b"\xff"),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

pub(super) enum Table<'de> {
    Members(Parts<'de>),
    /// One that stands for a single value: a date, a duration, or a value with its span or rank.
    Made {
        names: std::slice::Iter<'static, &'static str>,
        literals: std::vec::IntoIter<Literal<'de>>,
        /// What comes after the literals.
        value: Option<Reader<'de>>,
    },
}

impl<'de> Table<'de> {
    pub(super) fn made(
        names: &'static [&'static str],
        literals: Vec<Literal<'de>>,
        value: Option<Reader<'de>>,
    ) -> Shown<'de> {
        Shown::Table(Self::Made { names: names.iter(), literals: literals.into_iter(), value })
    }
}

impl<'de> MapAccess<'de> for Table<'de> {
    type Error = DeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, DeError> {
        let name = match self {
            Self::Members(members) => match members.next_member() {
                Some(member) => member.name(seed),
                None => return Ok(None),
            },
            Self::Made { names, .. } => match names.next() {
                Some(name) => seed.deserialize(Literal::Text(name)),
                None => return Ok(None),
            },
        };
        name.map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, DeError> {
        match self {
            Self::Members(members) => members.take_current()?.seeded(seed),
            Self::Made { literals, value, .. } => match (literals.next(), *value) {
                (Some(literal), _) => seed.deserialize(literal),
                (None, Some(value)) => seed.deserialize(value),
                (None, None) => Err(Reason::Missing(None).into()),
            },
        }
    }
}
