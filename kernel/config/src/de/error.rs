//! The error that serde builds while reading a config. Unlike serde's own, it shows no value.

use std::cell::RefCell;
use std::fmt::{self, Display};

use kernel_core::{fold, nearest};
use serde::de::{self, Expected, Unexpected};

#[derive(thiserror::Error)]
#[error("invalid config value")]
pub(crate) struct DeError {
    pub(crate) reason: Reason,
    pub(super) clue: Clue,
    /// Whether it arose in a member or an item of the value that was being read.
    pub(super) is_inner: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Reason {
    /// Written here, so free of values.
    Plain(String),
    /// Written by a user's `Deserialize`, so it may quote a value.
    Foreign(String),
    /// The field, or `None` for the key itself.
    Missing(Option<&'static str>),
}

/// What an error reveals about its cause. From values that it has buffered, serde reports no key.
#[derive(Clone, PartialEq)]
pub(super) enum Clue {
    None,
    /// serde borrows the strings, so the address tells which one it refused.
    Text {
        address: usize,
        expected: Box<str>,
    },
    Variant {
        address: usize,
        variants: &'static [&'static str],
    },
    Scalar(Scalar),
    List,
    Table,
    Nothing,
    /// No source holds bytes, so this is the invalid value that stood in for a real one.
    Poison {
        expected: Box<str>,
    },
    Duplicate(&'static str),
    /// An unknown key that names this field in another style.
    Misspelt(&'static str),
    /// Any other way of reading would lose part of the value.
    Lossy,
    Panic,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalar {
    Boolean(bool),
    Integer(i128),
    Float(f64),
}

impl From<Reason> for DeError {
    fn from(reason: Reason) -> Self {
        ERRORS.with_borrow_mut(|errors| errors.as_mut().map(|all| all.push(reason.clone())));
        Self { reason, clue: Clue::None, is_inner: false }
    }
}

impl DeError {
    pub(crate) fn plain(message: impl Into<String>) -> Self {
        Reason::Plain(message.into()).into()
    }

    pub(super) fn mismatch(expected: impl Display, found: &str) -> Self {
        Self::plain(format!("expected {expected}, found {found}"))
    }

    pub(super) fn with(self, clue: Clue) -> Self {
        REFUSALS.with_borrow_mut(|refusals| refusals.as_mut().map(|all| all.push(clue.clone())));
        Self { clue, ..self }
    }

    /// Whether no other way of reading may be tried.
    pub(super) fn is_final(&self) -> bool {
        matches!(self.clue, Clue::Lossy | Clue::Panic)
    }

    /// The field that the value itself lacks.
    pub(super) fn missing(&self) -> Option<&'static str> {
        match self.reason {
            Reason::Missing(field) if !self.is_inner => field,
            _ => None,
        }
    }
}

impl fmt::Debug for DeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeError").finish_non_exhaustive()
    }
}

thread_local! {
    static REFUSALS: RefCell<Option<Vec<Clue>>> = const { RefCell::new(None) };
    static ERRORS: RefCell<Option<Vec<Reason>>> = const { RefCell::new(None) };
}

/// All errors that are made during `read`, even those that a type drops.
pub(super) fn errors<T>(read: impl FnOnce() -> T) -> (T, Vec<Reason>) {
    let outer = ERRORS.replace(Some(Vec::new()));
    let output = read();
    (output, ERRORS.replace(outer).unwrap_or_default())
}

/// The clues of all errors that are made during `read`, even of those that a type drops.
pub(super) fn refusals<T>(read: impl FnOnce() -> T) -> (T, Vec<Clue>) {
    let outer = REFUSALS.replace(Some(Vec::new()));
    let output = read();
    (output, REFUSALS.replace(outer).unwrap_or_default())
}

fn clue(found: Unexpected, expected: &dyn Expected) -> Clue {
    match found {
        Unexpected::Bool(value) => Clue::Scalar(Scalar::Boolean(value)),
        Unexpected::Unsigned(value) => Clue::Scalar(Scalar::Integer(value.into())),
        Unexpected::Signed(value) => Clue::Scalar(Scalar::Integer(value.into())),
        Unexpected::Float(value) => Clue::Scalar(Scalar::Float(value)),
        Unexpected::Str(text) => {
            Clue::Text { address: text.as_ptr().addr(), expected: expected.to_string().into() }
        }
        Unexpected::Bytes(_) => Clue::Poison { expected: expected.to_string().into() },
        Unexpected::Seq => Clue::List,
        Unexpected::Map => Clue::Table,
        Unexpected::Option => Clue::Nothing,
        _ => Clue::None,
    }
}

impl de::Error for DeError {
    fn custom<T: Display>(message: T) -> Self {
        Reason::Foreign(message.to_string()).into()
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let kind = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) => "an integer",
            Unexpected::Float(_) => "a float",
            Unexpected::Char(_) | Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            Unexpected::Unit => "null",
            _ => "something else",
        };
        Self::mismatch(expected, kind).with(clue(found, expected))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::plain(format!("expected {expected}")).with(clue(found, expected))
    }

    fn invalid_length(length: usize, expected: &dyn Expected) -> Self {
        Self::mismatch(expected, &format!("a length of {length}")).with(Clue::List)
    }

    fn unknown_variant(found: &str, variants: &'static [&'static str]) -> Self {
        Self::plain(format!("expected one of `{}`", variants.join("`, `")))
            .with(Clue::Variant { address: found.as_ptr().addr(), variants })
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let meant = expected.iter().copied().find(|name| fold(name) == fold(field));
        Self::plain(match nearest(field, expected.iter().copied()) {
            Some(name) => format!("unknown key; did you mean `{name}`?"),
            None => format!("unknown key; expected one of `{}`", expected.join("`, `")),
        })
        .with(meant.map_or(Clue::None, Clue::Misspelt))
    }

    fn missing_field(field: &'static str) -> Self {
        Reason::Missing(Some(field)).into()
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::plain(format!("one source sets `{field}` under two of its names; remove one"))
            .with(Clue::Duplicate(field))
    }
}
