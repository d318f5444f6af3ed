//! Finds the keys that no config has a use for.

use std::cell::LazyCell;
use std::sync::Arc;

use kernel_core::nearest;

use crate::model::entry::{Entry, Member, Origin, Value};
use crate::model::error::Problem;
use crate::model::key::Key;

/// How many are reported one by one.
const SHOWN: usize = 50;

#[derive(Default)]
pub(crate) struct Unknown {
    /// Errors in strict mode.
    pub(crate) keys: Vec<Problem>,
    /// Variables that may be typos and may be somebody else's. Never errors.
    pub(crate) suspects: Vec<Problem>,
    omitted: usize,
}

/// Walks `layers` after every config has been read. `known` are the keys that were asked for.
pub(crate) fn find(layers: &[Arc<Entry>], known: &[Key], prefix: &str) -> Unknown {
    let variables = LazyCell::new(|| known.iter().map(|key| key.variable("")).collect::<Vec<_>>());
    let mut unknown = Unknown::default();
    for layer in layers {
        match (&layer.value, &layer.origin) {
            (Value::Segment(member), Origin::Variable(name)) if !member.entry.is_claimed() => {
                if let Some(meant) =
                    nearest(&name[prefix.len()..], variables.iter().map(String::as_str))
                {
                    let message = format!("sets no key; did you mean {prefix}{meant}?");
                    unknown.suspects.push(Problem::at(&layer.origin, message));
                }
            }
            _ => unknown.walk(layer, &Key::default()),
        }
    }
    if unknown.omitted > 0 {
        let message = format!("and {} more unknown keys", unknown.omitted);
        unknown.keys.push(Problem::new(None, None, message));
    }
    unknown
}

impl Unknown {
    fn walk(&mut self, entry: &Entry, key: &Key) {
        let entry = entry.expansion.get().map_or(entry, |expansion| expansion);
        if let Value::List(items) = &entry.value {
            items.iter().enumerate().for_each(|(index, item)| self.walk(item, &key.item(index)));
        }
        let (Some(members), Some(expected)) = (entry.members(), entry.expected()) else { return };
        for member in members {
            let key = match entry.value {
                Value::Segment(_) => key.join(&member.name.to_lowercase()),
                _ => key.child(&member.name),
            };
            if member.entry.is_claimed() {
                self.walk(&member.entry, &key);
            } else {
                self.report(member, &key, &expected);
            }
        }
    }

    fn report(&mut self, member: &Member, key: &Key, expected: &[String]) {
        if self.keys.len() == SHOWN {
            self.omitted += 1;
            return;
        }
        let message = match nearest(&member.name, expected.iter().map(String::as_str)) {
            Some(name) => format!("unknown key; did you mean `{name}`?"),
            None => "unknown key".to_owned(),
        };
        let problem = Problem::new(Some(key), Some(member.origin.to_string()), message);
        // A service's own file is often given with `--config` too.
        if !self.keys.contains(&problem) {
            self.keys.push(problem);
        }
    }
}
