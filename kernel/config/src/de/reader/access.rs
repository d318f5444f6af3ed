//! Hands the children of a node to serde, one by one.

use std::ops::Range;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, SeqAccess, VariantAccess, Visitor};

use super::name::NameReader;
use super::shown::Literal;
use super::{Focus, Outcome, Reader};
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

    /// The next member of a table, whose name is to be read.
    pub(super) fn next_member(&mut self) -> Option<Reader<'de>> {
        self.current = self.next();
        self.current
    }

    pub(super) fn take_current(&mut self) -> Result<Reader<'de>, DeError> {
        Ok(self.current.take().ok_or(Reason::Missing(None))?)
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
    fn accept(self) -> Result<(), DeError> {
        let Some(focus) = self.focus.filter(|focus| focus.path.is_empty()) else { return Ok(()) };
        focus.outcome.set(Some(Outcome::Accepted));
        Err(DeError::plain(""))
    }

    /// The same, after an error.
    fn refuse(self, error: DeError, outcome: fn(DeError) -> Outcome) -> DeError {
        let Some(focus) = self.focus.filter(|focus| focus.path.is_empty()) else {
            return DeError { is_inner: true, ..error };
        };
        focus.outcome.set(Some(outcome(error)));
        DeError::plain("")
    }

    pub(super) fn name<K: DeserializeSeed<'de>>(self, seed: K) -> Result<K::Value, DeError> {
        seed.deserialize(NameReader(self)).map_err(|error| self.refuse(error, Outcome::WrongName))
    }

    fn enter(self, is_buffered: bool) -> cells::Within {
        self.node.note(|seen| seen.is_buffered = is_buffered);
        cells::Within::enter(&self.node.key, self.node.is_field())
    }

    fn value<T>(self, read: impl FnOnce(Self) -> Result<T, DeError>) -> Result<T, DeError> {
        let within = self.enter(guess::is_buffer::<T>());
        let result = read(self);
        drop(within);
        match result {
            Ok(value) => self.accept().and(Ok(value)),
            Err(error) => Err(self.refuse(error, Outcome::WrongValue)),
        }
    }

    pub(super) fn seeded<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, DeError> {
        self.value(|reader| match reader.node.role {
            Role::Poisoned => seed.deserialize(Literal::Poison),
            _ => seed.deserialize(reader),
        })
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
