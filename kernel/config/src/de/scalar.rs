//! Reads one value as a number, a boolean or a duration. Nothing is rounded. A quoted value in a
//! file reads as a variable does, because templates quote everything.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use super::error::{Clue, DeError};
use crate::model::entry::{Entry, Value};

pub(crate) fn boolean(entry: &Entry) -> Result<bool, DeError> {
    const EXPECTED: &str = "`true` or `false`";
    match &entry.value {
        Value::Boolean(value) => Ok(*value),
        Value::Text(text) | Value::String(text) => {
            text.trim().to_lowercase().parse().map_err(|_| expected(EXPECTED))
        }
        _ => Err(DeError::mismatch(EXPECTED, entry.kind())),
    }
}

pub(crate) fn integer<T: FromStr + Display>(entry: &Entry, min: T, max: T) -> Result<T, DeError> {
    let range = || format!("an integer from {min} to {max}");
    match &entry.value {
        Value::Integer(text) | Value::Text(text) | Value::String(text) => {
            let text = if text.trim() == "-0" { "0" } else { text.trim() };
            text.parse().map_err(|_| expected(range()))
        }
        _ => Err(DeError::mismatch(range(), entry.kind())),
    }
}

pub(crate) fn float<T: FromStr + Into<f64> + Copy>(entry: &Entry) -> Result<T, DeError> {
    let (Value::Float(text) | Value::Integer(text) | Value::Text(text) | Value::String(text)) =
        &entry.value
    else {
        return Err(DeError::mismatch("a number", entry.kind()));
    };
    let text = text.trim();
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
        Value::String(text) | Value::Text(text) => {
            humantime::parse_duration(text.trim()).map_err(|_| expected(EXPECTED))
        }
        _ => Err(DeError::mismatch(EXPECTED, entry.kind())),
    }
}

fn expected(what: impl Display) -> DeError {
    DeError::plain(format!("expected {what}"))
}
