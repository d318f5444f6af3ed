//! Lays the sources over each other, one level at a time.
//!
//! This cannot be done up front: only the target type knows which key `MAX_IDLE` spells, whether
//! `a,b` is a list, and whether `LOG_FILE` is a key or the path of a secret.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use kernel_core::fold;

use crate::format::toml;
use crate::model::entry::{Entry, Member, Origin, Value};
use crate::model::key::respell;
use crate::source::snapshot::Snapshot;

/// Everything that the sources say about one key, lowest precedence first.
pub(crate) type Stack = Vec<Arc<Entry>>;

/// The layers that make up a table: those above the last one that is something else.
///
/// The error is `None` if the top layer is no table at all.
pub(crate) fn tables(stack: &[Arc<Entry>]) -> Result<Stack, Option<String>> {
    let mut tables = Vec::new();
    for entry in stack.iter().rev() {
        let table = match &entry.value {
            Value::Text(text) if text.trim_start().starts_with('{') => {
                expand(entry, || toml::inline(text.trim(), &entry.origin))?
            }
            _ => entry.clone(),
        };
        match table.members() {
            Some(_) => tables.push(table),
            // `db:` in YAML, with every key commented out.
            None if entry.is_null() => {}
            None if tables.is_empty() => return Err(None),
            None if entry.is_blank() => {}
            None => break,
        }
    }
    tables.reverse();
    Ok(tables)
}

/// The items of a list. The top list replaces the lower ones; `LIST__0` and `list.0` patch it.
///
/// The error is `None` if the top layer is no list at all.
pub(super) fn items(stack: &[Arc<Entry>], is_tuple: bool) -> Result<Vec<Stack>, Option<String>> {
    let base = stack.iter().rposition(|entry| patch(entry).is_none());
    let mut items = BTreeMap::<usize, Stack>::new();
    if let Some(base) = base {
        let entry = &stack[base];
        let list = match &entry.value {
            Value::Text(text) => expand(entry, || list_of(text.trim(), &entry.origin))?,
            _ => entry.clone(),
        };
        match &list.value {
            Value::List(list) => {
                items.extend(list.iter().map(|item| vec![item.clone()]).enumerate())
            }
            Value::Null => {}
            // The `toml` crate takes `{ 0 = "a", 1 = "b" }` for a tuple variant.
            Value::Table(members) if is_tuple => {
                for member in members {
                    items
                        .insert(member.name.parse().map_err(|_| None)?, vec![member.entry.clone()]);
                }
            }
            _ => return Err(None),
        }
    }
    for layer in &stack[base.map_or(0, |base| base + 1)..] {
        layer.expect(&[]);
        if let Some((index, entry)) = patch(layer) {
            entry.claim();
            items.entry(index).or_default().push(entry.clone());
        }
    }
    match items.keys().zip(0..).find(|&(&index, position)| index != position) {
        Some((_, gap)) => {
            Err(Some(format!("item {gap} of the list is not set, but a later one is")))
        }
        None => Ok(items.into_values().collect()),
    }
}

fn patch(entry: &Entry) -> Option<(usize, &Arc<Entry>)> {
    match (entry.members()?, &entry.origin) {
        (_, Origin::File { .. }) => None,
        ([member], _) => Some((member.name.parse().ok()?, &member.entry)),
        _ => None,
    }
}

/// Whether `entry` is text that holds a list or a table in TOML.
pub(super) fn is_inline(entry: &Entry) -> bool {
    let Value::Text(text) = &entry.value else { return false };
    let text = text.trim();
    let is_enclosed = |open, close| text.starts_with(open) && text.ends_with(close);
    (is_enclosed('[', ']') || is_enclosed('{', '}'))
        && expand(entry, || toml::inline(text, &entry.origin)).is_ok()
}

fn list_of(text: &str, origin: &Origin) -> Result<Arc<Entry>, String> {
    if text.starts_with('[') && text.ends_with(']') {
        return toml::inline(text, origin);
    }
    let items = text.split_terminator(',');
    let items = items.map(|item| Entry::new(origin.clone(), Value::Text(item.trim().to_owned())));
    Ok(Entry::new(origin.clone(), Value::List(items.collect())))
}

fn expand(
    entry: &Entry,
    parse: impl FnOnce() -> Result<Arc<Entry>, String>,
) -> Result<Arc<Entry>, String> {
    let expansion = match entry.expansion.get() {
        Some(expansion) => return Ok(expansion.clone()),
        None => parse()?,
    };
    Ok(entry.expansion.get_or_init(|| expansion).clone())
}

/// What the layers of a table say about one of its names.
#[derive(Default)]
pub(crate) struct Slot<'a> {
    members: Vec<&'a Member>,
    /// The position of the member that is a `_FILE` variable.
    secret: Option<usize>,
}

/// Groups the members of `tables` by key, in the order they are first written. `known` are the
/// names that the target type asks for.
pub(crate) fn slots<'a>(tables: &'a [Arc<Entry>], known: &[&str]) -> Vec<(String, Slot<'a>)> {
    let is_variable = |table: &Entry| matches!(table.value, Value::Segment(_));
    let members = |table: &'a Arc<Entry>| table.members().unwrap_or_default();
    let written = LazyCell::new(|| {
        let mut written = HashMap::<String, Vec<&str>>::new();
        for member in tables.iter().filter(|table| !is_variable(table)).flat_map(members) {
            written.entry(fold(&member.name)).or_default().push(&member.name);
        }
        written
    });
    let spell = |name: &str| {
        let written = written.get(&fold(name)).map_or(&[][..], Vec::as_slice);
        // A name in a file settles what the type leaves open: a map's keys, a field or its alias.
        let agreed: Vec<&str> =
            known.iter().copied().filter(|name| written.contains(name)).collect();
        [&agreed[..], known, written].into_iter().find_map(|names| respell(name, names))
    };

    let mut slots: Vec<(String, Slot)> = Vec::new();
    let mut positions = HashMap::<String, usize>::new();
    for table in tables {
        for member in members(table).iter().filter(|member| !member.entry.is_unset()) {
            let secret_of = || member.name.strip_suffix("_FILE").and_then(spell);
            let (name, is_secret) = if !is_variable(table) {
                let is_secret = member.origin.variable().is_some_and(|variable| variable.is_secret);
                (member.name.clone(), is_secret && member.entry.members().is_none())
            } else if let Some(name) = spell(&member.name) {
                (name.to_owned(), false)
            } else if let Some(name) = secret_of().filter(|&name| {
                let is_table = |slot: &Slot| slot.entries().any(|e| e.members().is_some());
                member.entry.members().is_none()
                    && !positions.get(name).is_some_and(|&at| is_table(&slots[at].1))
            }) {
                (name.to_owned(), true)
            } else {
                (member.name.to_lowercase(), false)
            };
            if is_secret && member.entry.is_blank() {
                member.entry.claim();
                continue;
            }
            let position = *positions.entry(name).or_insert_with_key(|name| {
                slots.push((name.clone(), Slot::default()));
                slots.len() - 1
            });
            let slot = &mut slots[position].1;
            slot.secret = is_secret.then_some(slot.members.len()).or(slot.secret);
            slot.members.push(member);
        }
    }
    slots
}

/// The one of [`slots`] that is called `name`, empty if there is none.
pub(crate) fn slot<'a>(tables: &'a [Arc<Entry>], known: &[&str], name: &str) -> Slot<'a> {
    let found = slots(tables, known).into_iter().find(|(other, _)| other == name);
    found.map(|(_, slot)| slot).unwrap_or_default()
}

impl Slot<'_> {
    pub(crate) fn members(&self) -> &[&Member] {
        &self.members
    }

    fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.members.iter().map(|member| &member.entry)
    }

    pub(crate) fn claim(&self) {
        self.entries().for_each(|entry| entry.claim());
    }

    /// Whether only variables with the prefix name it.
    pub(crate) fn is_only_variables(&self) -> bool {
        self.members.iter().all(|member| is_prefixed(&member.origin))
    }

    /// The layers of a section. `APP_DB=..` and `APP_DB_FILE=..` are somebody else's variables.
    pub(crate) fn section(&self) -> Stack {
        let related =
            |entry: &&Arc<Entry>| entry.members().is_some() || !is_prefixed(&entry.origin);
        self.entries().filter(related).cloned().collect()
    }

    /// The layers of a value, with a mounted secret read if it is the one that wins.
    pub(crate) fn stack(&self, snapshot: &Snapshot) -> Stack {
        let mut stack: Stack = self.entries().cloned().collect();
        let Some(position) = self.secret else { return stack };
        let pointer = stack.remove(position);
        let rank = |entry: &Entry| entry.origin.variable().map(|variable| variable.rank);
        // An override wins, and so does a variable of a higher rank.
        let wins = |entry: &Arc<Entry>| {
            rank(entry).is_none() || (rank(entry) > rank(&pointer) && !entry.is_blank())
        };
        if stack[position..].iter().any(wins) {
            return stack;
        }
        let rival = stack.iter().find(|entry| rank(entry) == rank(&pointer) && !entry.is_blank());
        let value = match (rival, &pointer.value) {
            (Some(other), _) => {
                Value::Unreadable(format!("{} is set too; unset one", other.origin))
            }
            (None, Value::Unreadable(reason)) => Value::Unreadable(reason.clone()),
            (None, _) => {
                let path = Path::new(pointer.text().unwrap_or_default());
                snapshot.secret(path).map_or_else(Value::Unreadable, Value::Text)
            }
        };
        vec![Entry::new(pointer.origin.clone(), value)]
    }
}

fn is_prefixed(origin: &Origin) -> bool {
    origin.variable().is_some_and(|variable| !variable.is_alias)
}
