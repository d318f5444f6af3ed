//! Finds the keys that no config has a use for, and decides which of them stop a boot.
//!
//! A key that a later version added must not stop a rollback, so most are warnings. One is an error
//! where it can only be a mistake: it is close to a key that nothing sets, or it was typed for this
//! very run or program, in an override or an alias.

use std::cell::LazyCell;
use std::collections::HashMap;

use kernel_core::{fold, nearest};

use crate::de::ignored::Unread;
use crate::de::leaves::Leaves;
use crate::de::{merge, scalar};
use crate::model::entry::{Entry, Origin, Value};
use crate::model::error::Problem;
use crate::model::key::Key;
use crate::source::snapshot::Snapshot;

/// How many errors, and how many warnings, are reported one by one.
const SHOWN: usize = 50;
/// The key that turns the errors into warnings.
pub(super) const ALLOW: [&str; 2] = ["kernel", "allow_unknown_keys"];

/// The keys that the configs looked for.
#[derive(Default)]
pub(super) struct Asked(Vec<(Key, bool)>);

impl Asked {
    pub(super) fn add(&mut self, section: &Key, leaves: &Leaves) {
        self.0.push((section.clone(), false));
        self.0.extend(leaves.iter().map(|(key, leaf)| (key.clone(), leaf.is_some())));
    }

    /// Whether anything is set at or under each key and each table above it, by folded names.
    fn index(&self) -> HashMap<Vec<String>, bool> {
        let mut index = HashMap::new();
        for (key, is_set) in &self.0 {
            let mut steps = key.folded();
            while !steps.is_empty() {
                *index.entry(steps.clone()).or_default() |= is_set;
                steps.pop();
            }
        }
        index
    }

    /// The variable, less its prefix, that `name` was most likely meant to be.
    fn likely_variable(&self, name: &str, is_prefixed: bool) -> Option<String> {
        let keys = || self.0.iter().map(|(key, _)| key);
        // A section is no key to set.
        let is_leaf = |&(at, key): &(usize, &Key)| {
            !self.0.get(at + 1).is_some_and(|next| key.contains(&next.0))
        };
        let variables: Vec<String> =
            keys().enumerate().filter(is_leaf).map(|(_, key)| key.variable("")).collect();
        let whole = nearest(name, variables.iter().map(String::as_str));
        let without_tables = || {
            let tails = variables.iter().flat_map(|variable| {
                variable.match_indices("__").map(move |(at, _)| (&variable[at + 2..], variable))
            });
            let tail = nearest(name, tails.clone().map(|(tail, _)| tail))?;
            tails.into_iter().find(|&(other, _)| other == tail).map(|(_, whole)| whole.as_str())
        };
        whole.or_else(|| is_prefixed.then(without_tables).flatten()).map(str::to_owned)
    }
}

/// Reads and claims the key that allows unknown keys.
pub(super) fn are_allowed(snapshot: &Snapshot) -> Result<bool, Problem> {
    let [section, name] = ALLOW;
    let sections = merge::slot(&snapshot.layers, &[section], section).section();
    let tables = merge::tables(&sections).unwrap_or_default();
    let slot = merge::slot(&tables, &[name], name);
    let stack = slot.stack(snapshot);
    if !stack.is_empty() {
        sections.iter().for_each(|section| section.claim());
        tables.iter().for_each(|table| table.expect(&[name]));
        slot.claim();
    }
    let is_set = |entry: &&std::sync::Arc<Entry>| !entry.is_blank() && !entry.is_null();
    let Some(top) = stack.iter().rfind(is_set) else { return Ok(false) };
    scalar::boolean(top).map_err(|_| {
        let key = Key::default().child(section).child(name);
        Problem::new(Some(&key), Some(top.origin.to_string()), "expected `true` or `false`")
    })
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) problems: Vec<Problem>,
    pub(super) warnings: Vec<Problem>,
}

/// Walks the layers after every config has been read.
pub(super) fn find(
    snapshot: &Snapshot,
    asked: &Asked,
    unread: &[Unread],
    are_allowed: bool,
) -> Findings {
    let index = LazyCell::new(|| asked.index());
    let is_unset = |key: &Key| index.get(&key.folded()) == Some(&false);
    let mut search = Search {
        snapshot,
        asked,
        is_unset: &is_unset,
        are_allowed,
        errors: List::default(),
        warnings: List::default(),
    };
    for layer in &snapshot.layers {
        match &layer.value {
            Value::Segment(member) if !member.entry.is_claimed() => search.stray(&layer.origin),
            _ => search.walk(layer, &Key::default()),
        }
    }
    for Unread { key, origins, meant } in unread {
        let is_typo = meant.as_ref().is_some_and(|meant| {
            index.get(&key.renamed(meant).folded()) != Some(&true)
                || fold(meant) == fold(key.last_name().unwrap_or_default())
        });
        for origin in origins {
            let is_prefixed = origin.variable().is_some_and(|variable| !variable.is_alias);
            match meant {
                None if is_prefixed && key.folded().len() == 1 => search.stray(origin),
                _ => search.report(key, origin, meant.as_deref(), is_typo),
            }
        }
    }
    Findings { problems: search.errors.finish(), warnings: search.warnings.finish() }
}

struct Search<'a> {
    snapshot: &'a Snapshot,
    asked: &'a Asked,
    /// Whether a config looked for this key, and nothing sets it.
    is_unset: &'a dyn Fn(&Key) -> bool,
    are_allowed: bool,
    errors: List,
    warnings: List,
}

impl Search<'_> {
    fn walk(&mut self, entry: &Entry, table: &Key) {
        let entry = entry.expansion.get().map_or(entry, |expansion| expansion);
        if let Value::List(items) = &entry.value {
            items.iter().enumerate().for_each(|(index, item)| self.walk(item, &table.item(index)));
        }
        let (Some(members), Some(expected)) = (entry.members(), entry.expected()) else { return };
        let names = || expected.iter().map(String::as_str);
        let unset = LazyCell::new(|| {
            let is_unset = self.is_unset;
            names().filter(|name| is_unset(&table.child(name))).collect::<Vec<_>>()
        });
        let mut found = Vec::new();
        for member in members {
            let key = match entry.value {
                Value::Segment(_) => table.join(&member.name.to_lowercase()),
                _ => table.child(&member.name),
            };
            let typo_of = (!member.entry.is_claimed()).then(|| {
                // The name of a mounted secret's variable is that of its key, and more.
                let name = member.name.strip_suffix("_FILE").unwrap_or(&member.name);
                nearest(name, unset.iter().copied())
            });
            found.push((member, key, typo_of));
        }
        drop(unset);
        for (member, key, typo_of) in found {
            match typo_of {
                None => self.walk(&member.entry, &key),
                Some(typo_of) => {
                    let meant = typo_of.or_else(|| nearest(&member.name, names()));
                    self.report(&key, &member.origin, meant, typo_of.is_some());
                }
            }
        }
    }

    fn report(&mut self, key: &Key, origin: &Origin, meant: Option<&str>, is_typo: bool) {
        if self.names_profile(origin) {
            return;
        }
        let is_deliberate = matches!(origin, Origin::Override(_))
            || origin.variable().is_some_and(|variable| variable.is_alias);
        let is_mistake = (is_typo || is_deliberate) && !self.are_allowed;
        let is_error = is_mistake || self.snapshot.sources.strict;
        let message = match meant {
            Some(name) => format!("unknown key; did you mean `{name}`?"),
            None => "unknown key".to_owned(),
        };
        let list = if is_error { &mut self.errors } else { &mut self.warnings };
        list.push(Problem::new(Some(key), Some(origin.to_string()), message));
    }

    /// A variable that has the prefix and leads to no section. It may be somebody else's, so it is
    /// never an error. With an empty prefix, most are.
    fn stray(&mut self, origin: &Origin) {
        let Some(variable) = origin.variable().filter(|_| !self.names_profile(origin)) else {
            return;
        };
        let prefix = self.snapshot.sources.prefix.as_deref().unwrap_or_default();
        let likely = || {
            let name = &variable.name[prefix.len()..];
            let profile = self.snapshot.sources.profile_variable.as_deref();
            let profile = nearest(name, profile.and_then(|it| it.strip_prefix(prefix)));
            (profile.map(str::to_owned))
                .or_else(|| self.asked.likely_variable(name, !prefix.is_empty()))
        };
        let message = match (self.warnings.shown.len() < SHOWN).then(likely).flatten() {
            Some(meant) => format!("sets no key; did you mean {prefix}{meant}?"),
            None if prefix.is_empty() => return,
            None => "sets no key".to_owned(),
        };
        self.warnings.push(Problem::at(origin, message));
    }

    fn names_profile(&self, origin: &Origin) -> bool {
        let profile = self.snapshot.sources.profile_variable.as_ref();
        origin.variable().is_some_and(|variable| Some(&variable.name) == profile)
    }
}

#[derive(Default)]
struct List {
    shown: Vec<Problem>,
    omitted: usize,
}

impl List {
    fn push(&mut self, problem: Problem) {
        // A file may be given twice, and YAML's aliases repeat keys.
        if self.shown.contains(&problem) {
            return;
        }
        if self.shown.len() < SHOWN { self.shown.push(problem) } else { self.omitted += 1 }
    }

    fn finish(mut self) -> Vec<Problem> {
        let message = format!("and {} more unknown keys", self.omitted);
        self.shown.extend((self.omitted > 0).then(|| Problem::new(None, None, message)));
        self.shown
    }
}
