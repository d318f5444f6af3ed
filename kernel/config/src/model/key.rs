//! The path of a value, and how names are compared.

use std::fmt;
use std::sync::Arc;

use kernel_core::fold;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Step {
    Name(Arc<str>),
    Index(usize),
}

/// A path such as `db.replicas[0].url`. A key sorts directly before everything under it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(Arc<[Step]>);

impl Key {
    pub(crate) fn child(&self, name: &str) -> Self {
        self.then(Step::Name(name.into()))
    }

    pub(crate) fn item(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    /// Appends a path as users write it: `replicas[0].url`, `replicas.0.url` or `hosts."a.b"`.
    pub(crate) fn join(&self, path: &str) -> Self {
        self.join_parts(&split(path).unwrap_or_else(|| vec![path.to_owned()]))
    }

    pub(crate) fn join_parts(&self, parts: &[String]) -> Self {
        let parts = parts.iter().filter(|part| !part.is_empty());
        parts.fold(self.clone(), |key, part| match part.parse() {
            Ok(index) => key.item(index),
            Err(_) => key.child(part),
        })
    }

    /// This key with another last name.
    pub(crate) fn renamed(&self, name: &str) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].into()).child(name)
    }

    /// `None` for the root and for an item of a list.
    pub(crate) fn last_name(&self) -> Option<&str> {
        match self.0.last()? {
            Step::Name(name) => Some(name),
            Step::Index(_) => None,
        }
    }

    /// The outermost item of a list that this key is, or lies under.
    pub(crate) fn outermost_item(&self) -> Option<Self> {
        let position = self.0.iter().position(|step| matches!(step, Step::Index(_)))?;
        Some(Self(self.0[..=position].into()))
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `other` is this key or lies under it.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Name(name) => Some(&**name),
            Step::Index(_) => None,
        })
    }

    /// Its steps without letter case and separators, so that a variable's match a field's.
    pub(crate) fn folded(&self) -> Vec<String> {
        let steps = self.0.iter().map(|step| match step {
            Step::Name(name) => fold(name),
            Step::Index(index) => index.to_string(),
        });
        steps.collect()
    }

    /// The name that leads from this key towards `descendant`.
    pub(crate) fn step_towards<'a>(&self, descendant: &'a Self) -> Option<&'a str> {
        match descendant.0.strip_prefix(&*self.0)?.first()? {
            Step::Name(name) => Some(name),
            Step::Index(_) => None,
        }
    }

    /// The environment variable that sets this key. `prefix` includes its underscore.
    pub(crate) fn variable(&self, prefix: &str) -> String {
        let steps = self.0.iter().map(|step| match step {
            Step::Name(name) => shout(name),
            Step::Index(index) => index.to_string(),
        });
        format!("{prefix}{}", steps.collect::<Vec<_>>().join("__"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        for (position, step) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Name(name) if !name.is_empty() && name.chars().all(bare) => {
                    write!(f, "{dot}{name}")?;
                }
                Step::Name(name) => write!(f, "{dot}{name:?}")?,
            }
        }
        Ok(())
    }
}

/// The parts of a key as users write it, with TOML's quotes. `None` if it is malformed.
pub(crate) fn split(key: &str) -> Option<Vec<String>> {
    let (mut rest, mut parts) = (key.trim(), Vec::new());
    loop {
        let (part, after) = match quoted(rest) {
            Some(length) => {
                let value = toml::de::DeValue::parse(&rest[..length]).ok()?;
                (value.get_ref().as_str()?.to_owned(), &rest[length..])
            }
            None => {
                let (part, after) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
                if part.is_empty() || part.starts_with(['"', '\'']) {
                    return None;
                }
                (part.to_owned(), after)
            }
        };
        parts.push(part);
        match after.strip_prefix(']').unwrap_or(after) {
            "" => return Some(parts),
            after => rest = after.strip_prefix(['.', '['])?,
        }
    }
}

/// The length of the quoted part that `text` begins with.
fn quoted(text: &str) -> Option<usize> {
    let mut chars = text.char_indices();
    let quote = chars.next().map(|(_, c)| c).filter(|c| matches!(c, '"' | '\''))?;
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return Some(at + 1);
        }
        if c == '\\' && quote == '"' {
            chars.next();
        }
    }
    None
}

/// Splits `KEY=VALUE` at the first `=` that is not in a quoted part of the key.
pub fn split_assignment(text: &str) -> Option<(&str, &str)> {
    let mut start = text.len() - text.trim_start().len();
    loop {
        start += quoted(&text[start..]).unwrap_or(0);
        let end = start + text[start..].find(['=', '.', '['])?;
        if text[end..].starts_with('=') {
            return Some((&text[..end], &text[end + 1..]));
        }
        start = end + 1;
    }
}

/// `maxIdle`, `max-idle` and `max_idle` as `MAX_IDLE`.
pub(crate) fn shout(name: &str) -> String {
    let mut shouted = String::new();
    let mut after_lowercase = false;
    for c in name.chars() {
        if c.is_uppercase() && after_lowercase {
            shouted.push('_');
        }
        after_lowercase = c.is_lowercase();
        shouted.extend(if c.is_alphanumeric() { c } else { '_' }.to_uppercase());
    }
    shouted
}

/// The candidate that `name` spells in another style. The closest style wins.
pub(crate) fn respell<'a>(name: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let folded = fold(name);
    let matching = candidates.iter().copied().filter(|c| !folded.is_empty() && fold(c) == folded);
    matching.min_by_key(|candidate| (*candidate != name, !candidate.eq_ignore_ascii_case(name)))
}

/// The variant that `text` names in another letter case or with other separators, if only one does.
pub(crate) fn variant<'a>(text: &'a str, variants: &[&'a str]) -> &'a str {
    let plain = |name: &str| name.trim().replace(['_', '-'], "").to_lowercase();
    let mut matching = variants.iter().filter(|variant| plain(variant) == plain(text));
    match (matching.next(), matching.next()) {
        (Some(variant), None) => variant,
        _ => text,
    }
}
