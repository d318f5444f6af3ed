//! The serde deserializer over the tree of nodes.

mod access;
mod name;

use std::cell::Cell;

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Expected, Visitor};

use self::access::{Annotated, Parts};
use super::error::{Clue, DeError, Reason, Scalar};
use super::guess::{self, Reading};
use super::node::{Children, Fields, Node, Role, Shape};
use super::pass::{Pass, Refusal};
use super::{merge, scalar};
use crate::field::{cells, path, ranked};
use crate::model::entry::{Entry, Value};
use crate::model::key::variant;

/// The names by which the types of the `toml` crate make themselves known to a deserializer.
const DATETIME: (&str, &str) = ("$__toml_private_Datetime", "$__toml_private_datetime");
const SPANNED: &str = "$__serde_spanned_private_Spanned";

/// A value that no type accepts.
const POISON: &[u8] = b"\xff";

/// What came of the node that a read was aimed at.
pub(super) enum Outcome {
    Accepted,
    WrongName(DeError),
    WrongValue(DeError),
}

/// Aims a read at one descendant, whose siblings are left out, and ends it there.
#[derive(Clone, Copy)]
pub(super) struct Focus<'de> {
    /// Empty at the descendant itself.
    pub(super) path: &'de [usize],
    pub(super) outcome: &'de Cell<Option<Outcome>>,
}

/// Reads one node.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'de> {
    pub(super) pass: Pass<'de>,
    pub(super) node: &'de Node,
    pub(super) focus: Option<Focus<'de>>,
}

impl<'de> Reader<'de> {
    /// The entry that wins.
    fn top(&self) -> Result<&'de Entry, DeError> {
        let top = self.node.top().ok_or(Reason::Missing(None))?;
        match &top.value {
            Value::Unreadable(reason) => Err(DeError::plain(reason)),
            _ => Ok(top),
        }
    }

    fn leaf(&self) -> Result<&'de Entry, DeError> {
        self.node.note(|seen| seen.is_leaf = true);
        self.top()
    }

    fn children(
        &self,
        expected: &str,
        make: impl FnOnce() -> Result<Children, Refusal>,
    ) -> Result<Parts<'de>, DeError> {
        self.node.note(|seen| seen.is_leaf = false);
        let children = match self.node.children.get() {
            Some(children) => children,
            None => match make() {
                Ok(children) => self.node.children.get_or_init(|| Box::new(children)),
                Err(None) => return Err(DeError::mismatch(expected, self.top()?.kind())),
                Err(Some(reason)) => return Err(DeError::plain(reason)),
            },
        };
        Ok(Parts::new(*self, children))
    }

    fn members(&self, fields: Option<Fields>) -> Result<Parts<'de>, DeError> {
        self.children("a table", || self.pass.members(self.node, fields))
    }

    fn list<V: Visitor<'de>>(self, shape: Shape, visitor: V) -> Result<V::Value, DeError> {
        self.top()?;
        let mut items = self.children("a list", || self.pass.items(self.node, shape))?;
        self.node.note(|seen| seen.is_leaf = self.node.children().is_empty());
        let value = visitor.visit_seq(&mut items)?;
        match items.remaining() {
            0 => Ok(value),
            extra => Err(DeError::plain(format!("the list has {extra} more than its type holds"))
                .with(Clue::Lossy)),
        }
    }

    /// Shows the value as what the source says it is, and text as text.
    fn as_written<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        if self.node.stack.is_empty() {
            return visitor.visit_map(self.members(None)?);
        }
        match &self.top()?.value {
            Value::Table(_) | Value::Segment(_) => visitor.visit_map(self.members(None)?),
            Value::List(_) => self.list(Shape::List, visitor),
            Value::Null => self.leaf().and_then(|_| visitor.visit_unit()),
            Value::Boolean(_) => visitor.visit_bool(scalar::boolean(self.leaf()?)?),
            Value::Float(_) => visitor.visit_f64(scalar::float(self.leaf()?)?),
            Value::Integer(text) => match text.parse() {
                Ok(number) => {
                    self.leaf().and_then(|_| visit_scalar(Scalar::Integer(number), visitor))
                }
                Err(_) => visitor.visit_u128(scalar::integer(self.leaf()?, 0, u128::MAX)?),
            },
            _ => {
                let leaf = self.leaf()?;
                let text = leaf.text().unwrap_or_default();
                path::note_origin(text, &leaf.origin);
                visitor.visit_borrowed_str(text)
            }
        }
    }

    fn as_guessed<V: Visitor<'de>>(
        self,
        reading: Reading,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        self.node.note(|seen| seen.guess = Some(reading));
        let text = self.leaf()?.text().unwrap_or_default();
        match (reading, guess::scalar(text)) {
            (Reading::Scalar, Some(scalar)) => visit_scalar(scalar, visitor),
            (Reading::Text | Reading::Scalar, _) => self.as_written(visitor),
            (Reading::Boolean, _) => visitor.visit_bool(scalar::boolean(self.leaf()?)?),
            (Reading::Table, _) => visitor.visit_map(self.members(None)?),
            (Reading::List, _) => self.list(Shape::List, visitor),
            (Reading::Datetime, _) => visit_datetime(text, visitor),
            (Reading::PoisonedDatetime, _) => {
                visitor.visit_map(MapDeserializer::new([(DATETIME.1, POISON)].into_iter()))
            }
            (Reading::Duration, _) => {
                let duration = scalar::duration(self.leaf()?)?;
                let parts =
                    [("secs", duration.as_secs()), ("nanos", duration.subsec_nanos().into())];
                visitor.visit_map(MapDeserializer::new(parts.into_iter()))
            }
            (Reading::Nothing, _) => visitor.visit_none(),
            (Reading::Variant(name), _) => visitor.visit_borrowed_str(name),
        }
    }
}

/// An integer is shown in the first type that holds it, in the order of the `toml` crate.
fn visit_scalar<'de, V: Visitor<'de>>(scalar: Scalar, visitor: V) -> Result<V::Value, DeError> {
    match scalar {
        Scalar::Boolean(value) => visitor.visit_bool(value),
        Scalar::Float(value) => visitor.visit_f64(value),
        Scalar::Integer(value) => match (value.try_into(), value.try_into()) {
            (Ok(signed), _) => visitor.visit_i64(signed),
            (_, Ok(unsigned)) => visitor.visit_u64(unsigned),
            _ => visitor.visit_i128(value),
        },
    }
}

fn visit_datetime<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value, DeError> {
    visitor.visit_map(MapDeserializer::new([(DATETIME.1, text.trim())].into_iter()))
}

/// Methods that do `$body` for what the type asks, unless the node ignores that.
macro_rules! hinted {
    ($($method:ident($reader:ident, $visitor:ident $(, $name:ident: $type:ty)*) $body:block)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* $visitor: V) -> Result<V::Value, DeError> {
            let $reader = self;
            if $reader.node.ignores_hints { $reader.as_written($visitor) } else { $body }
        }
    )*};
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {
        hinted! {$(
            $method(reader, visitor) {
                visitor.$visit(scalar::integer(reader.leaf()?, <$type>::MIN, <$type>::MAX)?)
            }
        )*}
    };
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = DeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.node.note(|seen| seen.is_untyped = true);
        match self.node.top() {
            Some(top)
                if matches!(
                    top.value,
                    Value::Text(_) | Value::String(_) | Value::Plain(_) | Value::Datetime(_)
                ) =>
            {
                let reading = self.node.reading.unwrap_or_else(|| guess::first::<V::Value>(top));
                self.as_guessed(reading, visitor)
            }
            _ => self.as_written(visitor),
        }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
    }

    hinted! {
        deserialize_f32(reader, visitor) { visitor.visit_f32(scalar::float(reader.leaf()?)?) }
        deserialize_f64(reader, visitor) { visitor.visit_f64(scalar::float(reader.leaf()?)?) }
        deserialize_bool(reader, visitor) { visitor.visit_bool(scalar::boolean(reader.leaf()?)?) }
        deserialize_seq(reader, visitor) { reader.list(Shape::List, visitor) }
        deserialize_tuple(reader, visitor, _length: usize) { reader.list(Shape::Tuple, visitor) }
        deserialize_tuple_struct(reader, visitor, _name: &'static str, _length: usize) {
            reader.list(Shape::Tuple, visitor)
        }
        deserialize_map(reader, visitor) { visitor.visit_map(reader.members(None)?) }
        deserialize_unit(reader, visitor) {
            reader.children("an empty table", || reader.pass.members(reader.node, Some(&[])))?;
            visitor.visit_unit()
        }
        deserialize_unit_struct(reader, visitor, _name: &'static str) {
            reader.deserialize_unit(visitor)
        }
    }

    // Some types ask for a string and take a number as well.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.as_written(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.as_written(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.node.note(|seen| seen.is_optional = true);
        match self.node.top().map(|top| &top.value) {
            None => visitor.visit_none(),
            Some(Value::Null) => self.leaf().and_then(|_| visitor.visit_none()),
            Some(Value::Text(text)) if text.is_empty() => {
                self.leaf()?;
                visitor.visit_none()
            }
            Some(_) => cells::within(&self.node.key, false, || visitor.visit_some(self)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let value = visitor.visit_newtype_struct(self)?;
        if name == cells::MARKER {
            self.node.note(|seen| seen.is_reloadable = true);
            cells::note_last_as_read();
        }
        Ok(value)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let top = self.node.top();
        let is_scalar = top
            .is_some_and(|top| top.is_null() || (top.text().is_some() && !merge::is_inline(top)));
        match (name, fields) {
            (SPANNED, [_, _, _]) => {
                let span = top.map_or(0..0, |top| top.span.clone());
                visitor.visit_map(Annotated::new(fields, vec![span.start, span.end], self))
            }
            (ranked::MARKER, _) => {
                let rank = top.and_then(|top| self.pass.snapshot.rank(&top.origin));
                visitor.visit_map(Annotated::new(fields, vec![rank.map_or(0, |at| at + 1)], self))
            }
            _ if self.node.ignores_hints => self.as_written(visitor),
            ("Duration", ["secs", "nanos"]) if is_scalar => {
                let duration = scalar::duration(self.leaf()?)?;
                let parts = [duration.as_secs(), duration.subsec_nanos().into()];
                visitor.visit_seq(SeqDeserializer::new(parts.into_iter()))
            }
            _ if name == DATETIME.0 && is_scalar => {
                visit_datetime(self.leaf()?.text().unwrap_or_default(), visitor)
            }
            _ => visitor.visit_map(self.members(Some(fields))?),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: Fields,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let top = self.top()?;
        let name = match (&top.value, self.node.role) {
            (_, Role::StandIn { sample }) => variants.get(sample).copied().unwrap_or_default(),
            (Value::String(name) | Value::Plain(name), _) => variant(name, variants),
            (Value::Text(name), _) if !name.trim_start().starts_with('{') => {
                variant(name, variants)
            }
            (Value::Text(_) | Value::Table(_) | Value::Segment(_), _) => {
                let named = self.children("a table", || self.pass.variant(self.node, variants))?;
                return visitor.visit_enum(named);
            }
            _ => return Err(DeError::mismatch(&visitor as &dyn Expected, top.kind())),
        };
        self.leaf()?;
        visitor.visit_enum(BorrowedStrDeserializer::new(name))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf identifier }
}
