//! What every source is turned into: a tree of values that remember where they came from.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// How deep tables and lists may nest.
pub(crate) const MAX_DEPTH: usize = 64;
/// The size of the largest file that is read.
pub(crate) const MAX_MEBIBYTES: usize = 16;

pub(crate) fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    File { path: Arc<Path>, line: usize, column: usize },
    Variable(Arc<Variable>),
    Override(Arc<str>),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Variable {
    pub(crate) name: String,
    /// Where a `.env` file sets it.
    pub(crate) line: Option<(Arc<Path>, usize)>,
    /// Variables of one rank have no order among themselves.
    pub(crate) rank: usize,
    /// Whether `env_alias` gives its key.
    pub(crate) is_alias: bool,
    /// Whether it is the `_FILE` form of an alias.
    pub(crate) is_secret: bool,
}

impl From<Variable> for Origin {
    fn from(variable: Variable) -> Self {
        Self::Variable(Arc::new(variable))
    }
}

impl Origin {
    pub(crate) fn variable(&self) -> Option<&Variable> {
        if let Self::Variable(variable) = self { Some(variable) } else { None }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line, column } => write!(f, "{}:{line}:{column}", path.display()),
            Self::Variable(variable) => {
                write!(f, "{}", variable.name.escape_debug())?;
                let mut line = variable.line.iter();
                line.try_for_each(|(path, line)| write!(f, " ({}:{line})", path.display()))
            }
            Self::Override(key) if key.contains(char::is_control) => {
                write!(f, "--set {}", key.escape_debug())
            }
            Self::Override(key) => write!(f, "--set {key}"),
        }
    }
}

/// Deliberately not `Debug`: a value must not reach a log.
pub(crate) enum Value {
    String(String),
    /// In decimal.
    Integer(String),
    Float(String),
    Boolean(bool),
    Datetime(String),
    /// A YAML scalar without quotes: text or a number or a boolean, as the field's type asks.
    #[cfg_attr(not(feature = "yaml"), expect(dead_code))]
    Plain(String),
    #[cfg_attr(not(any(feature = "json", feature = "yaml")), allow(dead_code))]
    Null,
    List(Vec<Arc<Entry>>),
    Table(Vec<Member>),
    /// One part of a variable's name, which matches a key in any spelling.
    Segment(Member),
    /// A variable or an override: text until the field's type asks for more.
    Text(String),
    /// An error, but only if a config asks for it.
    Unreadable(String),
}

pub(crate) struct Member {
    pub(crate) name: String,
    /// Where the name stands.
    pub(crate) origin: Origin,
    pub(crate) span: Range<usize>,
    pub(crate) entry: Arc<Entry>,
}

pub(crate) struct Entry {
    pub(crate) origin: Origin,
    /// Its bytes in a file.
    pub(crate) span: Range<usize>,
    pub(crate) value: Value,
    /// The list or table that a `Text` was read as.
    pub(crate) expansion: OnceLock<Arc<Entry>>,
    claimed: AtomicBool,
    /// Whether it is a null that its type refused, which leaves its key unset.
    unset: AtomicBool,
    /// The names that configs looked for in this table; `None` if none looked inside.
    expected: Mutex<Option<Vec<String>>>,
}

impl Entry {
    pub(crate) fn new(origin: Origin, value: Value) -> Arc<Self> {
        Self::spanning(origin, 0..0, value)
    }

    pub(crate) fn spanning(origin: Origin, span: Range<usize>, mut value: Value) -> Arc<Self> {
        // Text is recognised by its address, which empty strings would otherwise share.
        if let Value::Text(text) | Value::String(text) | Value::Plain(text) = &mut value
            && text.is_empty()
        {
            text.reserve(1);
        }
        Arc::new(Self {
            origin,
            span,
            value,
            expansion: OnceLock::new(),
            claimed: AtomicBool::new(false),
            unset: AtomicBool::new(false),
            expected: Mutex::new(None),
        })
    }

    /// Nests `leaf` under `names`, outermost first.
    pub(crate) fn nest(names: &[&str], leaf: Arc<Self>, wrap: fn(Member) -> Value) -> Arc<Self> {
        names.iter().rev().fold(leaf, |entry, name| {
            let origin = entry.origin.clone();
            Self::new(
                origin.clone(),
                wrap(Member { name: (*name).to_owned(), origin, span: 0..0, entry }),
            )
        })
    }

    /// `None` unless this is a table.
    pub(crate) fn members(&self) -> Option<&[Member]> {
        match &self.value {
            Value::Table(members) => Some(members),
            Value::Segment(member) => Some(std::slice::from_ref(member)),
            _ => None,
        }
    }

    /// Whether this is a variable or an override with nothing in it.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(&self.value, Value::Text(text) if text.trim().is_empty())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn unset(&self) {
        self.unset.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_unset(&self) -> bool {
        self.unset.load(Ordering::Relaxed)
    }

    /// Adds the name of every member in this to `names`, as a type is shown it.
    pub(crate) fn collect_names(&self, names: &mut Vec<String>) {
        if let Value::List(items) = &self.value {
            items.iter().for_each(|item| item.collect_names(names));
        }
        for Member { name, entry, .. } in self.members().into_iter().flatten() {
            let is_segment = matches!(self.value, Value::Segment(_));
            names.push(if is_segment { name.to_lowercase() } else { name.clone() });
            entry.collect_names(names);
        }
    }

    /// Adds the text of every scalar in this to `texts`.
    pub(crate) fn collect_texts<'a>(&'a self, texts: &mut Vec<&'a str>) {
        texts.extend(self.text());
        if let Value::List(items) = &self.value {
            items.iter().for_each(|item| item.collect_texts(texts));
        }
        let members = self.members().into_iter().flatten().map(|member| &member.entry);
        members.chain(self.expansion.get()).for_each(|entry| entry.collect_texts(texts));
    }

    /// Records that some config has a use for this entry.
    pub(crate) fn claim(&self) {
        self.claimed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.claimed.load(Ordering::Relaxed)
    }

    /// Records that a config looked for `names` here, so that the other members are unknown.
    pub(crate) fn expect(&self, names: &[&str]) {
        let mut expected = self.expected.lock().unwrap_or_else(PoisonError::into_inner);
        expected.get_or_insert_default().extend(names.iter().map(|&name| name.to_owned()));
    }

    pub(crate) fn expected(&self) -> Option<Vec<String>> {
        self.expected.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The kind of value, for messages.
    pub(crate) fn kind(&self) -> &'static str {
        match self.value {
            Value::String(_) => "a string",
            Value::Integer(_) => "an integer",
            Value::Float(_) => "a float",
            Value::Boolean(_) => "a boolean",
            Value::Datetime(_) => "a date or time",
            Value::List(_) => "a list",
            Value::Table(_) | Value::Segment(_) => "a table",
            Value::Null => "null",
            Value::Plain(_) | Value::Text(_) | Value::Unreadable(_) => "text",
        }
    }

    /// A scalar as text.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::String(text)
            | Value::Integer(text)
            | Value::Float(text)
            | Value::Datetime(text)
            | Value::Plain(text)
            | Value::Text(text) => Some(text),
            Value::Boolean(value) => Some(if *value { "true" } else { "false" }),
            _ => None,
        }
    }
}

/// Lists the distinct `origins`, or `None` if there are none.
pub(crate) fn list_origins<'a>(origins: impl IntoIterator<Item = &'a Origin>) -> Option<String> {
    const SHOWN: usize = 8;
    let mut listed: Vec<String> = Vec::new();
    for origin in origins.into_iter().map(Origin::to_string) {
        if listed.contains(&origin) {
            continue;
        }
        if listed.len() == SHOWN {
            listed.push("...".to_owned());
            break;
        }
        listed.push(origin);
    }
    (!listed.is_empty()).then(|| listed.join(", "))
}
