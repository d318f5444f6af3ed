//! Reads the name of a node. It is text like a variable, so a map's keys can be numbers or enums.

use serde::de::{Deserializer, Visitor};

use super::Reader;
use crate::de::error::DeError;
use crate::de::node::{Fields, Node};
use crate::field::path;

pub(super) struct NameReader<'de>(pub(super) Reader<'de>);

impl<'de> NameReader<'de> {
    fn as_value(&self) -> Reader<'de> {
        let Reader { node, pass, .. } = self.0;
        let make =
            || Box::new(Node::of_text(node.key.clone(), node.name(), node.name_span.clone()));
        Reader { pass, node: node.name_node.get_or_init(make), focus: None }
    }
}

macro_rules! as_value {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, DeError> {
            self.as_value().$method($($name,)* visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for NameReader<'de> {
    type Error = DeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        let node = self.0.node;
        node.stack.iter().for_each(|entry| path::note_origin(node.name(), &entry.origin));
        visitor.visit_borrowed_str(node.name())
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.0.node.note(|seen| seen.is_field = true);
        self.deserialize_any(visitor)
    }

    as_value! {
        deserialize_bool() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_option() deserialize_seq() deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_newtype_struct(name: &'static str)
        deserialize_struct(name: &'static str, fields: Fields)
        deserialize_enum(name: &'static str, variants: Fields)
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct map ignored_any
    }
}
