//! The ways in which text can be shown to a type that does not say what it wants.

use super::error::Scalar;
use super::scalar::{may_be_octal, number, truth};
use crate::model::entry::{Entry, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Text,
    Scalar,
    /// A word such as `yes`, or `1` or `0`, as a boolean.
    Boolean,
    Table,
    List,
    Datetime,
    /// A date with invalid content, to learn whether any type parses it.
    PoisonedDatetime,
    Duration,
    Nothing,
    /// Text that names this variant in another style.
    Variant(&'static str),
}

impl Reading {
    /// Whether a type that asked for `expected` may mean this. A struct would accept a list or a
    /// duration too, and fill the wrong fields.
    pub(super) fn suits(self, expected: &str) -> bool {
        match self {
            Self::Boolean => expected.contains("bool"),
            Self::Duration => expected == "struct Duration",
            Self::Datetime => expected.contains("date") || expected.contains("time"),
            Self::List => !expected.starts_with("struct "),
            _ => true,
        }
    }
}

/// Whether `T` is the buffer that serde fills for `flatten` and for enums that are untagged or
/// internally tagged. It is private to serde, so only its name tells.
pub(super) fn is_buffer<T>() -> bool {
    let name = std::any::type_name::<T>();
    name.starts_with("serde") && name.contains("::Content")
}

pub(super) fn scalar(text: &str) -> Option<Scalar> {
    let text = number(text);
    let boolean = || text.to_lowercase().parse().ok().map(Scalar::Boolean);
    let float = || text.parse().ok().map(Scalar::Float);
    text.parse().ok().map(Scalar::Integer).or_else(boolean).or_else(float)
}

/// How `entry` is first shown to a `T`: a file's value as the `toml` crate shows it, and a
/// variable as a file would hold it, unless that loses something, as it would of `0042`.
pub(super) fn first<T>(entry: &Entry) -> Reading {
    match &entry.value {
        // JSON has no dates, and would keep a private marker of `toml`'s as a key.
        Value::Datetime(_) if std::any::type_name::<T>().starts_with("serde_json") => Reading::Text,
        Value::Datetime(_) => Reading::Datetime,
        Value::Plain(text) if is_yaml_scalar(text) => Reading::Scalar,
        Value::Text(text) if is_buffer::<T>() => match scalar(text) {
            Some(Scalar::Boolean(value)) if value.to_string() == *text => Reading::Scalar,
            Some(Scalar::Integer(value)) if value.to_string() == *text && is_narrow(value) => {
                Reading::Scalar
            }
            Some(Scalar::Float(value)) if value.is_finite() && format!("{value:?}") == *text => {
                Reading::Scalar
            }
            _ if text.starts_with('{') && super::merge::is_inline(entry) => Reading::Table,
            _ if text.starts_with('[') && super::merge::is_inline(entry) => Reading::List,
            _ => Reading::Text,
        },
        _ => Reading::Text,
    }
}

/// Whether YAML 1.2 reads `text` as a number or a boolean. `007` stays text, as serde's YAML crates
/// have it.
fn is_yaml_scalar(text: &str) -> bool {
    let digits = text.trim_start_matches(['+', '-']);
    let has_leading_zero = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    match scalar(text).filter(|_| !has_leading_zero && !text.contains('_')) {
        Some(Scalar::Boolean(_)) => true,
        Some(Scalar::Integer(value)) => is_narrow(value),
        Some(Scalar::Float(value)) => value.is_finite() || digits.starts_with('.'),
        None => false,
    }
}

/// serde's buffer holds no integer of 128 bits.
fn is_narrow(value: i128) -> bool {
    i64::try_from(value).is_ok() || u64::try_from(value).is_ok()
}

/// Every reading of `entry` but as text, the likeliest first. An item is not split again.
pub(super) fn others(entry: &Entry, is_item: bool) -> Vec<Reading> {
    let (text, is_variable) = match &entry.value {
        Value::Text(text) => (text.trim(), true),
        Value::String(text) | Value::Plain(text) => (text.trim(), false),
        Value::Datetime(_) => return vec![Reading::Datetime],
        _ => return Vec::new(),
    };
    let is_inline = is_variable && super::merge::is_inline(entry);
    let is_enclosed = text.starts_with('{') || (text.starts_with('[') && text.ends_with(']'));
    let is_split = !is_item && !is_enclosed;
    let is_narrow = |scalar| !matches!(scalar, Scalar::Integer(value) if !is_narrow(value));
    let readings = [
        (Reading::Scalar, scalar(text).is_some_and(is_narrow) && !may_be_octal(entry)),
        (
            Reading::Boolean,
            truth(text).is_some() && !matches!(scalar(text), Some(Scalar::Boolean(_))),
        ),
        (Reading::Table, is_inline && text.starts_with('{')),
        (Reading::Datetime, text.parse::<toml::value::Datetime>().is_ok()),
        (Reading::Duration, humantime::parse_duration(text).is_ok()),
        (Reading::Nothing, is_variable && text.is_empty()),
        (Reading::List, is_variable && (is_split || (is_inline && text.starts_with('[')))),
    ];
    readings.into_iter().filter_map(|(reading, applies)| applies.then_some(reading)).collect()
}
