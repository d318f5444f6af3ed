//! Reads one value as a number, a boolean or a duration. Nothing is rounded. A quoted value in a
//! file reads as a variable does, because templates quote everything.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use super::error::{Clue, DeError};
use crate::model::entry::{Entry, Value};

pub(crate) fn boolean(entry: &Entry) -> Result<bool, DeError> {
    const EXPECTED: &str = "`true` or `false`";
    match &entry.value {
        Value::Boolean(value) => Ok(*value),
        Value::Text(text) | Value::String(text) | Value::Plain(text) => {
            truth(text).ok_or_else(|| expected(EXPECTED))
        }
        _ => Err(DeError::mismatch(EXPECTED, entry.kind())),
    }
}

/// What `text` means to a `bool`.
pub(super) fn truth(text: &str) -> Option<bool> {
    let is_among =
        |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    let is_true = is_among(["true", "yes", "on", "1"]);
    (is_true || is_among(["false", "no", "off", "0"])).then_some(is_true)
}

/// `text` as Rust parses numbers: in decimal, without the underscores that stand between digits.
pub(super) fn number(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, text),
    };
    let is_digit = |c: char| c.is_digit(radix);
    let is_between =
        |at: usize| digits[..at].ends_with(is_digit) && digits[at + 1..].starts_with(is_digit);
    if !digits.match_indices('_').all(|(at, _)| is_between(at)) {
        return text.into();
    }
    match (radix, text) {
        (10, "-0") => "0".into(),
        (10, ".inf" | ".Inf" | ".INF" | "+.inf") => "inf".into(),
        (10, "-.inf" | "-.Inf" | "-.INF") => "-inf".into(),
        (10, ".nan" | ".NaN" | ".NAN") => "nan".into(),
        (10, _) if !text.contains('_') => text.into(),
        (10, _) => text.replace('_', "").into(),
        _ => u128::from_str_radix(&digits.replace('_', ""), radix)
            .map_or(text.into(), |number| number.to_string().into()),
    }
}

/// Whether `entry` is like `0755`, which YAML 1.1 reads as octal and YAML 1.2 as decimal.
pub(super) fn may_be_octal(entry: &Entry) -> bool {
    matches!(&entry.value, Value::Plain(text)
        if text.starts_with('0') && u128::from_str_radix(text, 8).is_ok_and(|number| number > 7))
}

pub(crate) fn integer<T: FromStr + Display>(entry: &Entry, min: T, max: T) -> Result<T, DeError> {
    let range = || format!("an integer from {min} to {max}");
    match &entry.value {
        _ if may_be_octal(entry) => Err(expected(
            "an integer without a leading zero, or an octal one that begins with `0o`",
        )),
        Value::Integer(text) | Value::Text(text) | Value::String(text) | Value::Plain(text) => {
            number(text).parse().map_err(|_| expected(range()))
        }
        _ => Err(DeError::mismatch(range(), entry.kind())),
    }
}

pub(crate) fn float<T: FromStr + Into<f64> + Copy>(entry: &Entry) -> Result<T, DeError> {
    let text =
        entry.text().filter(|_| !matches!(entry.value, Value::Boolean(_) | Value::Datetime(_)));
    let text = number(text.ok_or_else(|| DeError::mismatch("a number", entry.kind()))?);
    let number: T = text.parse().map_err(|_| expected("a number"))?;
    let wide: f64 = number.into();
    let digits = text.split(['e', 'E']).next().unwrap_or_default();
    let is_nonzero = digits.contains(|c| matches!(c, '1'..='9'));
    let out_of_range = is_nonzero && (wide.is_infinite() || wide == 0.0);
    let rounded = text.parse::<i128>().is_ok_and(|integer| wide as i128 != integer);
    if out_of_range || rounded {
        return Err(expected(format!("a number that fits an {}", std::any::type_name::<T>()))
            .with(Clue::Lossy));
    }
    Ok(number)
}

pub(crate) fn duration(entry: &Entry) -> Result<Duration, DeError> {
    const EXPECTED: &str = "a duration with a unit, such as \"30s\" or \"1h 15m\"";
    match &entry.value {
        Value::String(text) | Value::Text(text) | Value::Plain(text) => {
            humantime::parse_duration(text.trim()).map_err(|_| expected(EXPECTED))
        }
        _ => Err(DeError::mismatch(EXPECTED, entry.kind())),
    }
}

fn expected(what: impl Display) -> DeError {
    DeError::plain(format!("expected {what}"))
}
