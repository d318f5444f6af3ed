//! Finds the values that serde buffers and that then have no effect.
//!
//! Under `flatten`, and in untagged or internally tagged enums, serde lists no fields, and a
//! flattened `Option` turns any error into `None`. So each value is tested. If an invalid value in
//! its place causes no error, nothing reads it. If it causes one that the type drops, the value
//! counts only if that type did not fail anyway, which a second copy of it at the end shows.

use std::collections::{BTreeSet, HashSet};

use super::error::{Clue, Reason, errors};
use super::node::{Node, Role};
use super::repair::Mistake;
use super::repair::spelling::STYLES;
use super::trial::{Built, Trial, below};
use crate::model::entry::Origin;
use crate::model::key::Key;

/// A buffer with more values is not tested, because each test reads all of it.
const MAX_VALUES: usize = 256;
/// How many findings end the search, and for how many keys the name that was meant is sought.
const MAX_FINDINGS: usize = 50;
const MAX_GUESSED: usize = 16;
const MAX_NAME: usize = 48;

#[derive(Default)]
pub(crate) struct Ignored {
    pub(crate) unread: Vec<Unread>,
    /// The errors that made a type drop values.
    pub(crate) dropped: Vec<Mistake>,
}

/// A key that no type reads.
pub(crate) struct Unread {
    pub(crate) key: Key,
    pub(crate) origins: Vec<Origin>,
    /// A field whose name differs by one character, or in style.
    pub(crate) meant: Option<String>,
}

pub(crate) fn find(trial: &mut Trial, built: &Built) -> Ignored {
    let mut buffers = Vec::new();
    find_buffers(&trial.root, &[], "", &mut buffers);
    let (mut ignored, mut sound) = (Ignored::default(), HashSet::new());
    for (path, outline) in buffers {
        let before = ignored.count();
        if before >= MAX_FINDINGS {
            break;
        }
        // Of the many alike in a list or a map, one is enough, unless they drop different errors.
        let likeness = (outline, built.dropped_errors.then(|| read(trial, &path)));
        if sound.contains(&likeness) || trial.buffered(&path).len() > MAX_VALUES {
            continue;
        }
        let Some(errors) = read(trial, &path) else { continue };
        Buffer { trial, path: &path, errors, ignored: &mut ignored }.test(&path, true);
        sound.extend((ignored.count() == before).then_some(likeness));
    }
    ignored
}

impl Ignored {
    fn count(&self) -> usize {
        self.unread.len() + self.dropped.len()
    }
}

/// Each comes with what tells its type apart: the fields that lead there, its names and its tag.
fn find_buffers(node: &Node, path: &[usize], route: &str, found: &mut Vec<(Vec<usize>, String)>) {
    let is_buffered = |node: &Node| node.seen.get().is_buffered;
    if node.shown().any(|(_, child)| is_buffered(child)) {
        found.push((path.to_vec(), format!("{route} {}", outline(node))));
    }
    for (index, child) in node.shown() {
        if !is_buffered(child) && child.shape().is_some() {
            let is_alike = !child.is_field();
            let route = format!("{route}.{}", if is_alike { "" } else { child.name() });
            find_buffers(child, &below(path, index), &route, found);
        }
    }
}

fn is_tag(parent: &Node, child: &Node) -> bool {
    parent.seen.get().is_untyped && !child.seen.get().is_buffered
}

fn outline(node: &Node) -> String {
    let parts = node.shown().map(|(_, child)| {
        let tag = child.top().filter(|_| is_tag(node, child)).and_then(|top| top.text());
        format!("{:?}{tag:?}({})", child.name(), outline(child))
    });
    parts.collect()
}

/// The errors that are made and dropped while the node at `path` is read; `None` if the read fails.
fn read(trial: &Trial, path: &[usize]) -> Option<Vec<Reason>> {
    let (result, errors) = errors(|| trial.attempt(path));
    result.ok().map(|()| errors)
}

struct Buffer<'b, 'a> {
    trial: &'b mut Trial<'a>,
    path: &'b [usize],
    /// Those that are dropped when it is read as it stands.
    errors: Vec<Reason>,
    ignored: &'b mut Ignored,
}

enum Use {
    /// No type reads it.
    Unread,
    /// A wrong value would be an error.
    Checked,
    /// A wrong value would be dropped, after these errors.
    Unchecked(Vec<Reason>),
}

impl Buffer<'_, '_> {
    /// Tests the values in `table`. `is_checked` tells whether errors about the table are kept.
    fn test(&mut self, table: &[usize], is_checked: bool) {
        let values = self.trial.root.at(table).shown();
        let values = values.filter(|(_, value)| value.seen.get().is_buffered);
        let values: Vec<_> = values.map(|(index, _)| below(table, index)).collect();
        let (mut unread, mut inner, mut dropped) = (Vec::new(), Vec::new(), None);
        for value in values {
            let is_named = self.trial.root.at(&value).key.last_name().is_some();
            match self.use_of(&value) {
                Use::Unread => unread.extend(is_named.then_some(value)),
                Use::Checked => inner.push((value, is_checked)),
                Use::Unchecked(errors) => {
                    let mistake = (is_checked && is_named).then(|| self.dropped(&value, &errors));
                    // A type reads no value after the wrong one, so that one is the last.
                    dropped = mistake.flatten().or(dropped);
                    inner.push((value, false));
                }
            }
        }
        if let Some(mistake) = dropped {
            return self.ignored.dropped.push(mistake);
        }
        for value in unread {
            let is_guessed = self.ignored.unread.len() < MAX_GUESSED;
            let meant = is_guessed.then(|| self.meant(&value)).flatten();
            let node = self.trial.root.at(&value);
            let origins = node.stack.iter().map(|entry| entry.origin.clone());
            let origins = origins.filter(|origin| !self.is_for_other_variant(origin)).collect();
            self.ignored.unread.push(Unread { key: node.key.clone(), origins, meant });
        }
        inner.iter().for_each(|(value, is_checked)| self.test(value, *is_checked));
    }

    /// Whether a source above `origin` has replaced the tag, which leaves the old variant's keys.
    fn is_for_other_variant(&self, origin: &Origin) -> bool {
        let (node, snapshot) = (self.trial.root.at(self.path), self.trial.pass.snapshot);
        node.shown().filter(|(_, child)| is_tag(node, child)).any(|(_, tag)| {
            matches!(&tag.stack[..], [_, .., top] if snapshot.rank(&top.origin) > snapshot.rank(origin))
        })
    }

    fn use_of(&mut self, value: &[usize]) -> Use {
        let ((is_readable, clues), errors) = self
            .trial
            .with_role(value, Role::Poisoned, |trial| errors(|| trial.observe(self.path)));
        if !is_readable {
            Use::Checked
        } else if clues.iter().any(|clue| matches!(clue, Clue::Poison { .. })) {
            Use::Unchecked(errors)
        } else {
            Use::Unread
        }
    }

    /// The error for which `value` is dropped, if it is. `poisoned` are the errors with an invalid
    /// value in its place.
    fn dropped(&mut self, value: &[usize], poisoned: &[Reason]) -> Option<Mistake> {
        // One more failure means that the type had not failed before.
        let count = self.errors.len();
        if poisoned.len() > count {
            return None;
        }
        let doubled = self.with_copy(value, Role::Shown).filter(|errors| errors.len() <= count)?;
        if self.with_copy(value, Role::Poisoned).is_some_and(|errors| errors.len() > count) {
            return None;
        }
        let (is_reached, table) = (doubled != self.errors, &value[..value.len() - 1]);
        let (reason, node) =
            match lacking(&self.errors, if is_reached { &doubled } else { poisoned })? {
                // The type got as far as the copy, so no single value is wrong.
                reason @ (Reason::Missing(_) | Reason::Foreign(_)) if is_reached => (reason, table),
                _ if is_reached => return None,
                reason => (reason, value),
            };
        let node = self.trial.root.at(node);
        let (key, origin, stack) = (node.key.clone(), node.origins(), node.stack.clone());
        Some(Mistake { key, origin, reason: reason.clone(), stack })
    }

    /// Reads the buffer with `value` once more at the end of its table.
    fn with_copy(&mut self, value: &[usize], role: Role) -> Option<Vec<Reason>> {
        let (node, table) = (self.trial.root.at(value), &value[..value.len() - 1]);
        let copy =
            Node { role, reading: node.reading, ..Node::new(node.key.clone(), node.stack.clone()) };
        self.trial.root.at_mut(table).children_mut().push(copy);
        let errors = read(self.trial, self.path);
        self.trial.root.at_mut(table).children_mut().pop();
        errors
    }

    /// The name close to that of `value` under which a type would read it.
    fn meant(&mut self, value: &[usize]) -> Option<String> {
        let node = self.trial.root.at(value);
        let (key, seen) = (node.key.clone(), node.seen.get());
        let meant = neighbours(node.name()).into_iter().find(|name| {
            self.trial.root.at_mut(value).key = key.renamed(name);
            !matches!(self.use_of(value), Use::Unread)
        });
        let node = self.trial.root.at_mut(value);
        node.key = key;
        node.seen.set(seen);
        meant
    }
}

/// The first of `errors` that `others` has fewer of.
fn lacking<'a>(errors: &'a [Reason], others: &[Reason]) -> Option<&'a Reason> {
    let count = |all: &[Reason], one: &Reason| all.iter().filter(|other| *other == one).count();
    errors.iter().find(|error| count(errors, error) > count(others, error))
}

/// The names that differ from `name` in style, or by one character that is added, dropped, changed
/// or swapped with the next.
fn neighbours(name: &str) -> BTreeSet<String> {
    if name.len() > MAX_NAME {
        return BTreeSet::new();
    }
    let snake = crate::model::key::shout(name).to_lowercase();
    let mut names: BTreeSet<String> = STYLES.iter().map(|style| style(&snake)).collect();
    // The variable of a mounted secret, which cannot be told from a key here.
    names.extend(snake.strip_suffix("_file").map(str::to_owned));
    names.insert(snake);
    let letters: Vec<char> = name.chars().collect();
    for at in 0..=letters.len() {
        let mut edit = |drop: usize, add: &[char]| {
            if let Some(rest) = letters.get(at + drop..) {
                names.insert(letters[..at].iter().chain(add).chain(rest).collect());
            }
        };
        edit(1, &[]);
        if let [first, second, ..] = letters[at..] {
            edit(2, &[second, first]);
        }
        for letter in ('a'..='z').chain(['_', '-']) {
            edit(0, &[letter]);
            edit(1, &[letter]);
        }
    }
    names
}
