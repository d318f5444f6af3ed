//! JSON. `serde_json` gives no positions, but a raw value borrows the text, so its address does.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::text::Text;
use crate::model::entry::{Entry, MAX_DEPTH, Member, Value, too_deep};
use crate::model::error::Problem;

pub(super) fn document(text: &Text) -> Result<Arc<Entry>, Problem> {
    if text.content.trim().is_empty() {
        return Ok(Entry::new(text.origin(0), Value::Table(Vec::new())));
    }
    let root = serde_json::from_str(&text.content).map_err(|error| {
        let offset = text.start_of_line(error.line()) + error.column().saturating_sub(1);
        invalid(text, text.content.floor_char_boundary(offset), &error)
    })?;
    let root = convert(text, root, 0)?;
    // Editors find a file's schema by this key.
    let schema = root.members().into_iter().flatten().find(|member| member.name == "$schema");
    schema.inspect(|member| member.entry.claim());
    Ok(root)
}

fn convert(text: &Text, raw: &RawValue, depth: usize) -> Result<Arc<Entry>, Problem> {
    let (origin, saved) = text.locate(span(text, raw));
    if depth > MAX_DEPTH {
        return Err(Problem::at(origin, too_deep()));
    }
    let value = match raw.get() {
        "null" => Value::Null,
        word @ ("true" | "false") => Value::Boolean(word == "true"),
        string if string.starts_with('"') => Value::String(parse(text, raw)?),
        list if list.starts_with('[') => {
            let items = parse::<Vec<&RawValue>>(text, raw)?.into_iter();
            Value::List(items.map(|item| convert(text, item, depth + 1)).collect::<Result<_, _>>()?)
        }
        table if table.starts_with('{') => {
            let members = parse::<Pairs>(text, raw)?.0.into_iter().map(|(name, value)| {
                let (origin, span) = text.locate(span(text, name));
                let (name, entry) = (parse(text, name)?, convert(text, value, depth + 1)?);
                Ok(Member { name, origin, span, entry })
            });
            let members = members.collect::<Result<Vec<_>, Problem>>()?;
            super::refuse_duplicates(&members)?;
            Value::Table(members)
        }
        number if number.contains(['.', 'e', 'E']) => Value::Float(number.to_owned()),
        number => Value::Integer(number.to_owned()),
    };
    Ok(Entry::spanning(origin, saved, value))
}

fn span(text: &Text, raw: &RawValue) -> Range<usize> {
    let start = raw.get().as_ptr().addr() - text.content.as_ptr().addr();
    start..start + raw.get().len()
}

fn parse<'a, T: Deserialize<'a>>(text: &Text, raw: &'a RawValue) -> Result<T, Problem> {
    serde_json::from_str(raw.get()).map_err(|error| invalid(text, span(text, raw).start, &error))
}

/// Only errors of syntax get here, and those quote nothing.
fn invalid(text: &Text, offset: usize, error: &serde_json::Error) -> Problem {
    let message = error.to_string();
    let message = message.split(" at line ").next().unwrap_or_default();
    let hint = match text.content[offset..].chars().next() {
        Some('/' | '#') => Some("JSON has no comments"),
        Some('\'') => Some("JSON has only double quotes"),
        Some('}' | ']') if text.content[..offset].trim_end().ends_with(',') => {
            Some("remove the comma before this")
        }
        _ if message.contains("escape") => Some("write a backslash twice"),
        _ => None,
    };
    text.syntax_error(offset, &format!("invalid JSON: {message}"), hint)
}

/// The members of an object in the order written, duplicates included.
#[derive(Default)]
struct Pairs<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Pairs<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
