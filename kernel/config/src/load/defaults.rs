//! Notices when setting part of a table drops the rest of its default.
//!
//! `#[serde(default = "big_pool")]` applies only while no source mentions the table. Once one sets
//! `max`, serde takes `min` from the table's own type. Defaults cannot be merged, because nothing
//! can look inside one. But if the config is `Debug`, its output with and without the table shows
//! what was lost; and if not, `#[config]` has seen which of its own fields have such a default.

use std::collections::{BTreeSet, HashSet};

use kernel_core::fold;

use super::hooks::ConfigHooks;
use crate::de::node::{Node, Shape};
use crate::de::trial::{Built, Trial, below};
use crate::model::entry::Origin;
use crate::model::error::Problem;
use crate::model::key::Key;

/// How many tables of one config are tested, each of which takes a read of the whole.
const MAX_TABLES: usize = 32;
const SHOWN: usize = 8;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) problems: Vec<Problem>,
    pub(super) warnings: Vec<Problem>,
}

/// Each line of `{:#?}`, with the names of the fields that it lies in.
type Outline = HashSet<(Vec<String>, String)>;

pub(super) fn check(trial: &mut Trial, hooks: &ConfigHooks, built: &Built) -> Findings {
    let mut findings = Findings::default();
    if hooks.debug.is_none() && hooks.own_defaults.is_empty() {
        return findings;
    }
    let mut tables = Vec::new();
    partial_tables(&trial.root, &[], &mut HashSet::new(), &mut tables);
    tables.sort_by_key(|path| is_in_a_file(trial.root.at(path)));
    let describe = |built: &Built| hooks.describe(&built.value).map(|text| outline(&text));
    let (mut actual, mut reported) = (None, Vec::<Vec<usize>>::new());
    for path in tables.into_iter().take(MAX_TABLES) {
        if reported.iter().any(|above| path.starts_with(above)) {
            continue;
        }
        let Some(default) = trial.build_without(&path) else { continue };
        let table = fold(trial.root.at(&path).name());
        let actual = actual.get_or_insert_with(|| describe(built)).as_ref();
        let actual = actual.filter(|lines| lines.iter().any(|(names, _)| names.contains(&table)));
        let lost = match actual.zip(describe(&default)) {
            Some((actual, default)) => lost_lines(trial, &path, &default, actual, describe),
            None if path.len() == 1 + usize::from(hooks.is_each)
                && hooks.own_defaults.iter().any(|name| fold(name) == table) =>
            {
                unset_fields(trial, &path)
            }
            None => BTreeSet::new(),
        };
        if !lost.is_empty() {
            findings.add(trial.root.at(&path), &lost);
            reported.push(path);
        }
    }
    findings
}

/// A key whose default is gone, and whether that is grave: a struct's field that was not blank.
type Lost = (Key, bool);

impl Findings {
    fn add(&mut self, table: &Node, lost: &BTreeSet<Lost>) {
        let keys: BTreeSet<&Key> = lost.iter().map(|(key, _)| key).collect();
        let mut keys: Vec<String> =
            keys.iter().take(SHOWN + 1).map(|key| format!("`{key}`")).collect();
        keys.iter_mut().skip(SHOWN).for_each(|rest| *rest = "...".to_owned());
        let message = format!(
            "setting part of this table drops the default that it has as a whole; set {} too",
            keys.join(", ")
        );
        // A file is read as the `toml` crate reads it, and a map is often meant to be replaced.
        let is_refused = !is_in_a_file(table) && lost.iter().any(|&(_, is_grave)| is_grave);
        let list = if is_refused { &mut self.problems } else { &mut self.warnings };
        list.push(Problem::new(Some(&table.key), table.origins(), message));
    }
}

fn is_in_a_file(node: &Node) -> bool {
    node.stack.iter().any(|entry| matches!(entry.origin, Origin::File { .. }))
}

/// Collects the fields that are tables with something left out, outermost first. Of the many alike
/// in a list or a map, one is enough. Returns whether anything is left out at or under `node`.
fn partial_tables<'a>(
    node: &'a Node,
    path: &[usize],
    alike: &mut HashSet<(&'a str, &'a [&'static str], &'a [&'static str], bool)>,
    found: &mut Vec<Vec<usize>>,
) -> bool {
    let is_open_map = node.is_map() && !is_in_a_file(node);
    let mut is_partial = !node.unset().is_empty() || is_open_map;
    let siblings = match node.shape() {
        Some(Shape::Struct(fields)) => fields,
        _ => &[],
    };
    for (index, child) in node.shown().filter(|(_, child)| child.shape().is_some()) {
        let (position, path) = (found.len(), below(path, index));
        if partial_tables(child, &path, alike, found) && child.is_field() {
            is_partial = true;
            if alike.insert((child.name(), siblings, child.unset(), is_in_a_file(child))) {
                found.insert(position, path);
            }
        }
    }
    is_partial
}

fn unset_fields(trial: &mut Trial, path: &[usize]) -> BTreeSet<Lost> {
    let table = trial.root.at(path);
    let (key, unset) = (table.key.clone(), table.unset().to_vec());
    let unset = unset.into_iter().filter(|name| !trial.is_alias(path, name));
    unset.map(|name| (key.child(name), true)).collect()
}

fn lost_lines(
    trial: &mut Trial,
    path: &[usize],
    default: &Outline,
    actual: &Outline,
    describe: impl Fn(&Built) -> Option<Outline>,
) -> BTreeSet<Lost> {
    let lost = |trial: &Trial, line: &(Vec<String>, String)| {
        let table = trial.root.at(path);
        let start = line.0.iter().position(|name| *name == fold(table.name()))?;
        unset_key(table, path, &line.0[start + 1..])
    };
    let mut lines: Vec<_> =
        default.difference(actual).filter(|line| lost(trial, line).is_some()).collect();
    if lines.is_empty() {
        return BTreeSet::new();
    }
    // A default that differs each time, such as a random one, is no loss.
    let again = trial.build_without(path).and_then(|built| describe(&built)).unwrap_or_default();
    lines.retain(|line| again.contains(line));
    let found: BTreeSet<_> = lines
        .into_iter()
        .filter_map(|line| Some((lost(trial, line)?, is_blank(&line.1))))
        .collect();
    let found = found.into_iter().filter_map(|((parent, name, is_field), is_blank)| {
        let key = trial.root.at(&parent).key.child(&name);
        (!is_field || !trial.is_alias(&parent, &name)).then_some((key, is_field && !is_blank))
    });
    found.collect()
}

/// Whether the line shows what a derived `Default` gives. Then the field's own default, which has
/// taken its place, is most likely what was meant.
fn is_blank(line: &str) -> bool {
    let value = line.split_once(": ").map(|(_, value)| value.trim_end_matches(','));
    matches!(value, Some("0" | "0.0" | "0ns" | "false" | "\"\"" | "None" | "[]" | "{}"))
}

/// Follows `names` down from `node` to a key that no source sets: its table, its name, and whether
/// it is a field.
fn unset_key(node: &Node, path: &[usize], names: &[String]) -> Option<(Vec<usize>, String, bool)> {
    let (name, rest) = names.split_first()?;
    if let Some((index, child)) = node.shown().find(|(_, child)| fold(child.name()) == *name) {
        return unset_key(child, &below(path, index), rest);
    }
    match node.shape()? {
        Shape::Struct(_) => {
            let field = node.unset().iter().find(|field| fold(field) == *name)?;
            Some((path.to_vec(), (*field).to_owned(), true))
        }
        Shape::Map if node.is_map() && !is_in_a_file(node) => {
            Some((path.to_vec(), name.clone(), false))
        }
        _ => None,
    }
}

fn outline(debug: &str) -> Outline {
    let mut above: Vec<(usize, Option<String>)> = Vec::new();
    let lines = debug.lines().map(|line| {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        above.truncate(above.partition_point(|&(outer, _)| outer < indent));
        above.push((indent, text.split_once(": ").map(|(name, _)| fold(name))));
        (above.iter().filter_map(|(_, name)| name.clone()).collect(), text.to_owned())
    });
    lines.collect()
}
