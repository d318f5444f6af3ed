//! Corrects the guesses that were wrong without an error. A flattened `Option` becomes `None` on
//! any mistake, an untagged enum falls back on a variant that ignores the value, and a JSON value
//! takes anything.

use super::search::{alternatives, is_about};
use super::spelling;
use crate::de::error::Clue;
use crate::de::guess::{self, Reading};
use crate::de::node::{Node, Role};
use crate::de::trial::{Trial, below};
use crate::model::entry::Value;

/// In a buffer with more values, those of files are not tried one by one, which keeps the cost linear.
const MAX_VALUES: usize = 256;

/// Whether a read without an error may still have shown `node` in the wrong way.
pub(super) fn is_doubtful(node: &Node) -> bool {
    is_variable(node) || is_ambiguous(node) || is_date(node)
}

/// A variable or an override that serde has buffered.
fn is_variable(node: &Node) -> bool {
    node.seen.get().is_buffered && node.top().is_some_and(|top| matches!(top.value, Value::Text(_)))
}

/// A file's value that serde has buffered, and that could be both text and something else.
fn is_ambiguous(node: &Node) -> bool {
    let seen = node.seen.get();
    let is_guessed = matches!(seen.guess, Some(Reading::Text | Reading::Scalar));
    let is_text = seen.is_buffered && is_guessed && !is_variable(node);
    is_text && node.top().is_some_and(|top| !guess::others(top, true).is_empty())
}

fn is_date(node: &Node) -> bool {
    node.seen.get().guess == Some(Reading::Datetime)
}

/// The tree must be readable, and stays so. Returns the values that fit their type in no reading.
pub(super) fn recover(trial: &mut Trial) -> Vec<Vec<usize>> {
    let mut paths = Vec::new();
    find_buffers(&trial.root, &[], &mut paths);
    let mut refused = Vec::new();
    for path in paths {
        let mut values = Vec::new();
        find_values(trial.root.at(&path), &path, &mut values);
        let mut buffer = Buffer { trial, path, values };
        buffer.dates_as_text();
        refused.extend(buffer.follow_refusals());
        buffer.empty_as_none();
    }
    refused
}

fn find_buffers(node: &Node, path: &[usize], found: &mut Vec<Vec<usize>>) {
    let is_buffered = |node: &Node| node.seen.get().is_buffered;
    if is_date(node) || node.shown().any(|(_, child)| is_buffered(child)) {
        found.push(path.to_vec());
    }
    for (index, child) in node.shown().filter(|(_, child)| !is_buffered(child)) {
        find_buffers(child, &below(path, index), found);
    }
}

/// Collects the guessed values in a buffer, but not what lies inside one or under a guessed name.
fn find_values(node: &Node, path: &[usize], found: &mut Vec<Vec<usize>>) {
    if is_date(node) {
        found.push(path.to_vec());
    }
    for (index, child) in node.shown().filter(|(_, child)| !spelling::is_open(child)) {
        let seen = child.seen.get();
        match (seen.is_buffered, seen.guess) {
            (true, Some(_)) => found.push(below(path, index)),
            (true, None) => find_values(child, &below(path, index), found),
            (false, _) => {}
        }
    }
}

/// A node whose type takes in all its values before it looks at any.
struct Buffer<'b, 'a> {
    trial: &'b mut Trial<'a>,
    path: Vec<usize>,
    values: Vec<Vec<usize>>,
}

impl Buffer<'_, '_> {
    fn values(&self, test: impl Fn(&Node) -> bool) -> Vec<Vec<usize>> {
        self.values.iter().filter(|path| test(self.trial.root.at(path))).cloned().collect()
    }

    /// Shows `values` as `reading`. Keeps that if `keep` agrees, and returns its answer.
    fn try_reading(
        &mut self,
        values: &[Vec<usize>],
        reading: Reading,
        keep: impl FnOnce(&Self) -> bool,
    ) -> bool {
        let replace = |path: &Vec<usize>| self.trial.root.at_mut(path).replace_reading(reading);
        let before: Vec<Node> = values.iter().map(replace).collect();
        let is_kept = keep(self);
        for (path, node) in values.iter().zip(before).filter(|_| !is_kept) {
            *self.trial.root.at_mut(path) = node;
        }
        is_kept
    }

    fn is_readable(&self) -> bool {
        self.trial.attempt(&self.path).is_ok()
    }

    /// How many types refuse `value` as `reading`; `None` if that fails the whole buffer.
    fn refusals(&mut self, value: &[usize], reading: Reading) -> Option<usize> {
        let mut count = None;
        self.try_reading(&[value.to_vec()], reading, |buffer| {
            let (is_readable, clues) = buffer.trial.observe(&buffer.path);
            let about = clues.iter().filter(|clue| is_about(clue, buffer.trial.root.at(value)));
            count = is_readable.then(|| about.count());
            false
        });
        count
    }

    /// How many types look at `value`; `None` if a wrong one would be an error.
    fn readers(&mut self, value: &[usize]) -> Option<usize> {
        let (is_readable, clues) =
            self.trial.with_role(value, Role::Poisoned, |trial| trial.observe(&self.path));
        is_readable.then(|| clues.iter().filter(|clue| matches!(clue, Clue::Poison { .. })).count())
    }

    /// To serde a date is a table with a private key of `toml`'s. A type that does not know that
    /// key gets the text.
    fn dates_as_text(&mut self) {
        let is_parsed = |clue: &Clue| matches!(clue, Clue::Poison { expected } if expected.contains("datetime"));
        let together = if self.values.len() > MAX_VALUES { usize::MAX } else { 1 };
        for dates in self.values(is_date).chunks(together) {
            let mut clues = Vec::new();
            self.try_reading(dates, Reading::PoisonedDatetime, |buffer| {
                clues = buffer.trial.observe(&buffer.path).1;
                false
            });
            if !clues.is_empty() && !clues.iter().any(is_parsed) {
                self.try_reading(dates, Reading::Text, Self::is_readable);
            }
        }
    }

    /// An `Option<String>` takes empty text, but an empty variable means `None`.
    fn empty_as_none(&mut self) {
        let is_empty = |node: &Node| {
            node.seen.get().guess == Some(Reading::Text)
                && matches!(node.top().map(|top| &top.value), Some(Value::Text(t)) if t.is_empty())
        };
        for value in self.values(is_empty) {
            // A type that takes a list as well takes anything, and keeps the text.
            if self.refusals(&value, Reading::Nothing) == Some(0)
                && self.refusals(&value, Reading::List) != Some(0)
            {
                self.trial.root.at_mut(&value).read_as(Reading::Nothing);
            }
        }
    }

    /// Gives each value that was refused in silence a better reading. Returns those that have none.
    fn follow_refusals(&mut self) -> Vec<Vec<usize>> {
        let is_small = self.values.len() <= MAX_VALUES;
        let values = self.values(|node| is_variable(node) || (is_small && is_ambiguous(node)));
        if values.is_empty() || self.trial.observe(&self.path).1.is_empty() {
            return Vec::new();
        }
        let (mut open, mut unfit) = (self.start_as_text(values), Vec::new());
        while !open.is_empty() {
            let clues = self.trial.observe(&self.path).1;
            let refused = open.iter().enumerate().find_map(|(index, (value, _))| {
                Some((index, clues.iter().find(|clue| is_about(clue, self.trial.root.at(value)))?))
            });
            let Some((index, clue)) = refused else { break };
            let (value, first) = open.remove(index);
            let as_text = self.refusals(&value, Reading::Text);
            let is_taken = self.readers(&value) > as_text;
            let readings =
                if is_taken { vec![first] } else { alternatives(self.trial.root.at(&value), clue) };
            let counted = readings.into_iter().filter_map(|r| Some((self.refusals(&value, r)?, r)));
            let best = counted.min_by_key(|&(refusals, _)| refusals);
            let is_better = best.is_some_and(|(refusals, _)| Some(refusals) < as_text);
            if !is_better && !is_taken {
                unfit.push(value.clone());
            }
            // A count may include refusals of other values, so text that nothing takes goes anyway.
            if let Some((_, reading)) = best.filter(|_| is_better || !is_taken) {
                self.try_reading(std::slice::from_ref(&value), reading, Self::is_readable);
                let items =
                    self.trial.root.at(&value).shown().filter(|(_, item)| is_variable(item));
                let items = items.map(|(index, _)| below(&value, index)).collect();
                open.extend(self.start_as_text(items));
            }
        }
        unfit
    }

    /// Shows as text those of `values` where a wrong one is no error, because a refusal of text tells
    /// which value it is about. Gives each with the reading that it had.
    fn start_as_text(&mut self, mut values: Vec<Vec<usize>>) -> Vec<(Vec<usize>, Reading)> {
        values.retain(|value| self.readers(value).is_some());
        let started = values.into_iter().filter_map(|value| {
            let first = self.trial.root.at(&value).seen.get().guess?;
            self.try_reading(std::slice::from_ref(&value), Reading::Text, Self::is_readable)
                .then_some((value, first))
        });
        started.collect()
    }
}
