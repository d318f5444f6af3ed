//! The serde deserializer over the tree of nodes.

mod access;
mod name;
mod shown;

use std::cell::Cell;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{Deserializer, Expected, Visitor};

use self::access::Parts;
use self::shown::{Literal, Shown, Table};
use super::error::{DeError, Reason, Scalar};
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
        make: &dyn Fn() -> Result<Children, Refusal>,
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

    fn members(&self, fields: Option<Fields>) -> Result<Shown<'de>, DeError> {
        let members = self.children("a table", &|| self.pass.members(self.node, fields))?;
        Ok(Shown::Table(Table::Members(members)))
    }

    fn list(&self, shape: Shape) -> Result<Shown<'de>, DeError> {
        self.top()?;
        let items = self.children("a list", &|| self.pass.items(self.node, shape))?;
        self.node.note(|seen| seen.is_leaf = self.node.children().is_empty());
        Ok(Shown::List(items))
    }

    fn unit(&self) -> Result<Shown<'de>, DeError> {
        self.children("an empty table", &|| self.pass.members(self.node, Some(&[])))?;
        Ok(Shown::Unit)
    }

    fn duration(&self) -> Result<Shown<'de>, DeError> {
        let duration = scalar::duration(self.leaf()?)?;
        let parts = [duration.as_secs(), duration.subsec_nanos().into()];
        Ok(Table::made(&["secs", "nanos"], parts.map(Literal::U64).into(), None))
    }

    /// The value as what the source says it is, and text as text.
    fn as_written(&self) -> Result<Shown<'de>, DeError> {
        if self.node.stack.is_empty() {
            return self.members(None);
        }
        Ok(Shown::Literal(match &self.top()?.value {
            Value::Table(_) | Value::Segment(_) => return self.members(None),
            Value::List(_) => return self.list(Shape::List),
            Value::Null => return self.leaf().map(|_| Shown::Unit),
            Value::Boolean(_) => Literal::Boolean(scalar::boolean(self.leaf()?)?),
            Value::Float(_) => Literal::Float(scalar::float(self.leaf()?)?),
            Value::Integer(text) => match (self.leaf()?, text.parse()) {
                (_, Ok(number)) => Scalar::Integer(number).into(),
                (leaf, Err(_)) => Literal::U128(scalar::integer(leaf, 0, u128::MAX)?),
            },
            _ => {
                let leaf = self.leaf()?;
                let text = leaf.text().unwrap_or_default();
                path::note_origin(text, &leaf.origin);
                Literal::Text(text)
            }
        }))
    }

    /// For a type that does not say what it wants. `first` is the reading to try before any other.
    fn as_any(&self, first: fn(&Entry) -> Reading) -> Result<Shown<'de>, DeError> {
        self.node.note(|seen| seen.is_untyped = true);
        match self.node.top() {
            Some(top)
                if matches!(
                    top.value,
                    Value::Text(_) | Value::String(_) | Value::Plain(_) | Value::Datetime(_)
                ) =>
            {
                self.as_guessed(self.node.reading.unwrap_or_else(|| first(top)))
            }
            _ => self.as_written(),
        }
    }

    fn as_guessed(&self, reading: Reading) -> Result<Shown<'de>, DeError> {
        self.node.note(|seen| seen.guess = Some(reading));
        let leaf = self.leaf()?;
        let text = leaf.text().unwrap_or_default();
        Ok(match (reading, guess::scalar(text)) {
            (Reading::Scalar, Some(scalar)) => Shown::Literal(scalar.into()),
            (Reading::Text | Reading::Scalar, _) => self.as_written()?,
            (Reading::Boolean, _) => Shown::Literal(Literal::Boolean(scalar::boolean(leaf)?)),
            (Reading::Table, _) => self.members(None)?,
            (Reading::List, _) => self.list(Shape::List)?,
            (Reading::Datetime, _) => datetime(Literal::Text(text.trim())),
            (Reading::PoisonedDatetime, _) => datetime(Literal::Poison),
            (Reading::Duration, _) => self.duration()?,
            (Reading::Nothing, _) => Shown::None,
            (Reading::Variant(name), _) => Shown::Literal(Literal::Text(name)),
        })
    }

    fn as_struct(self, name: &str, fields: Fields) -> Result<Shown<'de>, DeError> {
        let top = self.node.top();
        let is_scalar = top
            .is_some_and(|top| top.is_null() || (top.text().is_some() && !merge::is_inline(top)));
        let annotated = |numbers: &[usize]| {
            let numbers = numbers.iter().map(|&number| Literal::U64(number as u64));
            Ok(Table::made(fields, numbers.collect(), Some(self)))
        };
        match (name, fields) {
            (SPANNED, [_, _, _]) => {
                annotated(&top.map_or([0, 0], |top| [top.span.start, top.span.end]))
            }
            (ranked::MARKER, _) => {
                let rank = top.and_then(|top| self.pass.snapshot.rank(&top.origin));
                annotated(&[rank.map_or(0, |at| at + 1)])
            }
            _ if self.node.ignores_hints => self.as_written(),
            ("Duration", ["secs", "nanos"]) if is_scalar => self.duration(),
            _ if name == DATETIME.0 && is_scalar => {
                Ok(datetime(Literal::Text(self.leaf()?.text().unwrap_or_default().trim())))
            }
            _ => self.members(Some(fields)),
        }
    }

    /// Whether an `Option` is `Some`.
    fn is_some(&self) -> Result<bool, DeError> {
        self.node.note(|seen| seen.is_optional = true);
        match self.node.top().map(|top| &top.value) {
            None => Ok(false),
            Some(Value::Null) => self.leaf().map(|_| false),
            Some(Value::Text(text)) if text.is_empty() => self.leaf().map(|_| false),
            Some(_) => Ok(true),
        }
    }
}

fn datetime(text: Literal<'_>) -> Shown<'_> {
    Table::made(&[DATETIME.1], vec![text], None)
}

/// Methods that do `$body` for what the type asks, unless the node ignores that.
macro_rules! hinted {
    ($($method:ident($reader:ident, $visitor:ident $(, $name:ident: $type:ty)*) $body:block)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* $visitor: V) -> Result<V::Value, DeError> {
            let $reader = self;
            if $reader.node.ignores_hints { Shown::to($reader.as_written(), $visitor) } else { $body }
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
        Shown::to(self.as_any(guess::first::<V::Value>), visitor)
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
        deserialize_seq(reader, visitor) { Shown::to(reader.list(Shape::List), visitor) }
        deserialize_tuple(reader, visitor, _length: usize) { Shown::to(reader.list(Shape::Tuple), visitor) }
        deserialize_tuple_struct(reader, visitor, _name: &'static str, _length: usize) {
            Shown::to(reader.list(Shape::Tuple), visitor)
        }
        deserialize_map(reader, visitor) { Shown::to(reader.members(None), visitor) }
        deserialize_unit(reader, visitor) { Shown::to(reader.unit(), visitor) }
        deserialize_unit_struct(reader, visitor, _name: &'static str) {
            reader.deserialize_unit(visitor)
        }
    }

    // Some types ask for a string and take a number as well.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        Shown::to(self.as_written(), visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        Shown::to(self.as_written(), visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        if !self.is_some()? {
            return visitor.visit_none();
        }
        let _within = cells::Within::enter(&self.node.key, false);
        visitor.visit_some(self)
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
        Shown::to(self.as_struct(name, fields), visitor)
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
                let named = self.children("a table", &|| self.pass.variant(self.node, variants))?;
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
