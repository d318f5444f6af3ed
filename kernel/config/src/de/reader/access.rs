//! Hands the children of a node to serde, one by one.

use std::ops::Range;

use serde::de::value::{BorrowedStrDeserializer, BytesDeserializer};
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::name::NameReader;
use super::{Focus, Outcome, POISON, Reader};
use crate::de::error::{DeError, Reason};
use crate::de::guess;
use crate::de::node::{Children, Fields, Node, Role, Shape};
use crate::field::cells;
use crate::model::entry::Value;

pub(super) struct Parts<'de> {
    parent: Reader<'de>,
    children: &'de Children,
    indices: Range<usize>,
    /// The child whose name was just read.
    current: Option<Reader<'de>>,
}

impl<'de> Parts<'de> {
    pub(super) fn new(parent: Reader<'de>, children: &'de Children) -> Self {
        let indices = match (parent.focus.and_then(|focus| focus.path.first()), children.shape) {
            (None, _) => 0..children.nodes.len(),
            // The type of an item depends on its position.
            (Some(&index), Shape::Tuple) => 0..index + 1,
            // So may that of an enum's content on the tag beside it.
            (Some(1), Shape::Struct([_, _])) if is_tag(&children.nodes[0]) => 0..2,
            (Some(&index), _) => index..index + 1,
        };
        Self { parent, children, indices, current: None }
    }

    pub(super) fn remaining(&self) -> usize {
        self.indices.len()
    }

    fn next(&mut self) -> Option<Reader<'de>> {
        let nodes = &self.children.nodes;
        let index = self.indices.find(|&index| nodes[index].role != Role::Hidden)?;
        self.children.last.set(index);
        let focus = self
            .parent
            .focus
            .and_then(|focus| Some(Focus { path: focus.path.strip_prefix(&[index])?, ..focus }));
        Some(Reader { node: &nodes[index], focus, ..self.parent })
    }
}

fn is_tag(node: &Node) -> bool {
    node.role == Role::Shown && node.top().is_some_and(|top| top.text().is_some())
}

impl<'de> Reader<'de> {
    /// Ends the whole read, if this is the node that it is aimed at.
    fn conclude<T>(
        self,
        result: Result<T, DeError>,
        failure: fn(DeError) -> Outcome,
    ) -> Result<T, DeError> {
        match self.focus.filter(|focus| focus.path.is_empty()) {
            Some(focus) => {
                focus.outcome.set(Some(result.map_or_else(failure, |_| Outcome::Accepted)));
                Err(DeError::plain(""))
            }
            None => result.map_err(|error| DeError { is_inner: true, ..error }),
        }
    }

    fn name<K: DeserializeSeed<'de>>(self, seed: K) -> Result<K::Value, DeError> {
        seed.deserialize(NameReader(self))
            .or_else(|error| self.conclude(Err(error), Outcome::WrongName))
    }

    fn value<T>(self, read: impl FnOnce(Self) -> Result<T, DeError>) -> Result<T, DeError> {
        self.node.note(|seen| seen.is_buffered = guess::is_buffer::<T>());
        let result = cells::within(&self.node.key, self.node.is_field(), || read(self));
        self.conclude(result, Outcome::WrongValue)
    }

    fn seeded<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, DeError> {
        self.value(|reader| match reader.node.role {
            Role::Poisoned => seed.deserialize(BytesDeserializer::new(POISON)),
            _ => seed.deserialize(reader),
        })
    }
}

impl<'de> MapAccess<'de> for Parts<'de> {
    type Error = DeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, DeError> {
        self.current = self.next();
        self.current.map(|child| child.name(seed)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, DeError> {
        self.current.take().ok_or(Reason::Missing(None))?.seeded(seed)
    }
}

impl<'de> SeqAccess<'de> for Parts<'de> {
    type Error = DeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, DeError> {
        self.next().map(|item| item.seeded(seed)).transpose()
    }
}

impl<'de> EnumAccess<'de> for Parts<'de> {
    type Error = DeError;
    type Variant = Reader<'de>;

    fn variant_seed<V: DeserializeSeed<'de>>(
        mut self,
        seed: V,
    ) -> Result<(V::Value, Reader<'de>), DeError> {
        let content = self.next().ok_or(Reason::Missing(None))?;
        let variant = content.name(seed)?;
        content.node.note(|seen| seen.is_field = false);
        Ok((variant, content))
    }
}

impl<'de> VariantAccess<'de> for Reader<'de> {
    type Error = DeError;

    fn unit_variant(self) -> Result<(), DeError> {
        self.value(|reader| match &reader.top()?.value {
            Value::List(items) if items.is_empty() => Ok(()),
            _ => serde::Deserialize::deserialize(reader),
        })
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, DeError> {
        self.seeded(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        self.value(|reader| reader.deserialize_tuple(length, visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        self.value(|reader| reader.deserialize_struct("", fields, visitor))
    }
}

/// Numbers about a value, then the value: what `toml::Spanned` and `Ranked` read.
pub(super) struct Annotated<D> {
    names: std::slice::Iter<'static, &'static str>,
    numbers: std::vec::IntoIter<usize>,
    value: D,
}

impl<D> Annotated<D> {
    pub(super) fn new(names: Fields, numbers: Vec<usize>, value: D) -> Self {
        Self { names: names.iter(), numbers: numbers.into_iter(), value }
    }
}

impl<'de, D: Deserializer<'de, Error = DeError> + Copy> MapAccess<'de> for Annotated<D> {
    type Error = DeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, DeError> {
        self.names
            .next()
            .map(|name| seed.deserialize(BorrowedStrDeserializer::new(name)))
            .transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, DeError> {
        match self.numbers.next() {
            Some(number) => seed.deserialize(number.into_deserializer()),
            None => seed.deserialize(self.value),
        }
    }
}
