//! Finds the readings with which the values that serde buffers fit their types.
//!
//! Under `flatten` and in an internally tagged enum, an error gives away which value was refused,
//! so each is put right in turn. An untagged enum says only that no variant matched, so readings
//! are tried in order of how few values differ from a likely start.

use std::collections::HashMap;

use super::spelling;
use crate::de::error::{Clue, DeError, Reason, Scalar};
use crate::de::guess::{self, Reading};
use crate::de::node::Node;
use crate::de::trial::Trial;
use crate::model::key::variant;

/// How many values one search may read in all, which keeps its cost linear, and the fewest and
/// the most reads that it gets.
const WORK: usize = 4_000_000;
const READS: (usize, usize) = (32, 4096);

pub(super) struct Failure {
    pub(super) error: DeError,
    /// The buffered value that the error is about, if it tells.
    pub(super) culprit: Option<Vec<usize>>,
}

impl From<DeError> for Failure {
    fn from(error: DeError) -> Self {
        Self { error, culprit: None }
    }
}

/// Reads the node at `path`, and keeps the readings that got furthest.
pub(super) fn read(trial: &mut Trial, path: &[usize]) -> Result<(), Failure> {
    let Err(error) = trial.attempt(path) else { return Ok(()) };
    if is_about_names(&error) || error.is_inner || error.is_final() {
        return Err(error.into());
    }
    let mut search = Search::new(trial, path);
    let failure = match search.by_clues() {
        Ok(()) => return Ok(()),
        Err(failure) => failure,
    };
    let is_blind = failure.culprit.is_none() && matches!(failure.error.reason, Reason::Foreign(_));
    if is_blind && (search.blindly() || respelled(trial, path)) { Ok(()) } else { Err(failure) }
}

fn is_about_names(error: &DeError) -> bool {
    matches!(error.reason, Reason::Missing(_))
        || matches!(error.clue, Clue::Duplicate(_) | Clue::Misspelt(_))
}

/// Searches again with the names that variables gave in each other style.
fn respelled(trial: &mut Trial, path: &[usize]) -> bool {
    let mut open = trial.buffered(path).split_off(1);
    open.retain(|path| spelling::is_open(trial.root.at(path)));
    let keys: Vec<_> = open.iter().map(|path| trial.root.at(path).key.clone()).collect();
    for style in spelling::STYLES.iter().filter(|_| !open.is_empty()) {
        for (path, key) in open.iter().zip(&keys) {
            trial.root.at_mut(path).key = key.renamed(&style(key.last_name().unwrap_or_default()));
        }
        if Search::new(trial, path).blindly() {
            open.iter().for_each(|path| trial.root.at_mut(path).is_spelling_open = false);
            return true;
        }
    }
    open.iter().zip(keys).for_each(|(path, key)| trial.root.at_mut(path).key = key);
    false
}

/// A value that can be read in several ways.
struct Choice {
    path: Vec<usize>,
    /// As it was read before the search.
    first: Reading,
    /// Its likeliest reading but as text, unless that is a list of one.
    typed: Reading,
    all: Vec<Reading>,
}

struct Search<'s, 'a> {
    trial: &'s mut Trial<'a>,
    path: &'s [usize],
    choices: Vec<Choice>,
    reads: usize,
    allowance: usize,
}

fn readings(node: &Node) -> Vec<Reading> {
    let is_item = node.key.last_name().is_none() && !node.key.is_root();
    let others = node.top().map(|top| guess::others(top, is_item)).unwrap_or_default();
    std::iter::once(Reading::Text).chain(others).collect()
}

fn text(node: &Node) -> Option<&str> {
    node.top()?.text()
}

impl<'s, 'a> Search<'s, 'a> {
    fn new(trial: &'s mut Trial<'a>, path: &'s [usize]) -> Self {
        let buffered = trial.buffered(path);
        let size = buffered.len() + trial.root.at(path).children().len();
        let mut choices: Vec<Choice> = Vec::new();
        for candidate in buffered {
            let node = trial.root.at(&candidate);
            // What lies inside text comes and goes with the reading of that text.
            let mut above =
                (path.len()..candidate.len()).map(|end| trial.root.at(&candidate[..end]));
            let is_inside_text = above.any(|node| node.seen.get().guess.is_some());
            let Some(first) = node.seen.get().guess.filter(|_| !is_inside_text) else { continue };
            let all = readings(node);
            let has_items = text(node).is_some_and(|text| text.contains([',', '[']));
            let typed = all.get(1).copied().filter(|&typed| typed != Reading::List || has_items);
            choices.push(Choice {
                path: candidate,
                first,
                typed: typed.unwrap_or(Reading::Text),
                all,
            });
        }
        let allowance = (WORK / size).clamp(READS.0, READS.1);
        Self { trial, path, choices, reads: allowance, allowance }
    }

    fn attempt(&mut self) -> Result<(), DeError> {
        self.reads = self.reads.saturating_sub(1);
        self.trial.attempt(self.path)
    }

    fn apply(&mut self, readings: &[Reading]) {
        for (choice, &reading) in self.choices.iter().zip(readings) {
            self.trial.root.at_mut(&choice.path).read_as(reading);
        }
    }

    fn start(&self, pick: fn(&Choice) -> Reading) -> Vec<Reading> {
        self.choices.iter().map(pick).collect()
    }

    /// Starts from text, because an error about text tells exactly which.
    fn by_clues(&mut self) -> Result<(), Failure> {
        let plain = self.start(|_| Reading::Text);
        // Too many to put right one by one, but in a map they are all alike.
        if self.choices.len() > READS.0 {
            for start in [plain.clone(), self.start(|choice| choice.typed)] {
                self.apply(&start);
                if self.attempt().is_ok() {
                    self.restore_first();
                    return Ok(());
                }
            }
        }
        self.apply(&plain);
        self.follow_clues().inspect(|()| self.restore_first())
    }

    fn blindly(&mut self) -> bool {
        self.reads = self.allowance;
        let first = self.start(|choice| choice.first);
        let mut starts = vec![first.clone()];
        for start in [self.start(|choice| choice.typed), self.start(|_| Reading::Text)] {
            if !starts.contains(&start) {
                starts.push(start);
            }
        }
        for changes in 0..=self.choices.len() {
            if starts.iter_mut().any(|start| self.vary(start, 0, changes)) {
                self.restore_first();
                return true;
            }
        }
        self.apply(&first);
        false
    }

    /// Tries `readings` with every `changes` of those at or after `from` changed.
    fn vary(&mut self, readings: &mut [Reading], from: usize, changes: usize) -> bool {
        if self.reads == 0 {
            return false;
        }
        if changes == 0 {
            self.apply(readings);
            return self.follow_clues().is_ok();
        }
        for index in from..(readings.len() + 1).saturating_sub(changes) {
            let kept = readings[index];
            for other in self.choices[index].all.clone().into_iter().filter(|&other| other != kept)
            {
                readings[index] = other;
                if self.vary(readings, index + 1, changes - 1) {
                    return true;
                }
            }
            readings[index] = kept;
        }
        false
    }

    /// Goes back to the first reading wherever that does as well, so that how one value is read
    /// does not depend on the others.
    fn restore_first(&mut self) {
        for index in 0..self.choices.len() {
            let (path, first) = (self.choices[index].path.clone(), self.choices[index].first);
            let node = self.trial.root.at_mut(&path);
            if node.reading == Some(first) || self.reads == 0 {
                continue;
            }
            let found = node.replace_reading(first);
            if self.attempt().is_err() {
                *self.trial.root.at_mut(&path) = found;
            }
        }
    }

    /// Gives each value that is refused its next reading, until one has none left.
    fn follow_clues(&mut self) -> Result<(), Failure> {
        // For each value: the readings that are left, and the error that says most about it.
        let mut refused: HashMap<Vec<usize>, (Vec<Reading>, DeError)> = HashMap::new();
        let mut last: Option<Vec<usize>> = None;
        loop {
            let Err(error) = self.attempt() else { return Ok(()) };
            let culprit = self.culprit(&error, last.as_deref()).filter(|_| self.reads > 0);
            let Some(culprit) = culprit else {
                if self.reads > 0 && self.items_as_text(&error) {
                    continue;
                }
                return Err(error.into());
            };
            let node = self.trial.root.at_mut(&culprit);
            let (mut left, error) = match refused.remove(&culprit) {
                Some((left, _)) if matches!(error.clue, Clue::Scalar(_)) => (left, error),
                Some(known) => known,
                None => (alternatives(node, &error.clue), error),
            };
            if left.is_empty() {
                return Err(Failure { error, culprit: Some(culprit) });
            }
            node.read_as(left.remove(0));
            refused.insert(culprit.clone(), (left, error));
            last = Some(culprit);
        }
    }

    /// An error about a number does not tell equal ones apart. This shows those that were split from
    /// a list as text, and returns whether there were any.
    fn items_as_text(&mut self, error: &DeError) -> bool {
        let mut items = self.trial.buffered(self.path);
        items.retain(|path| {
            let node = self.trial.root.at(path);
            let is_first_guess = node.reading.is_none();
            is_first_guess
                && node.seen.get().guess == Some(Reading::Scalar)
                && is_about(&error.clue, node)
        });
        items.iter().for_each(|path| self.trial.root.at_mut(path).read_as(Reading::Text));
        !items.is_empty()
    }

    /// The value that `error` is about. `last` is the one that was changed last.
    fn culprit(&self, error: &DeError, last: Option<&[usize]>) -> Option<Vec<usize>> {
        let is_meant = |path: &[usize]| is_about(&error.clue, self.trial.root.at(path));
        if error.is_inner {
            return None;
        }
        if let Some(last) = last.filter(|last| is_meant(last)) {
            return Some(last.to_vec());
        }
        let mut meant = self.trial.buffered(self.path).into_iter().filter(|path| is_meant(path));
        meant.next().filter(|_| meant.next().is_none())
    }
}

/// Whether `clue` fits `node` as it was last shown. Only for text is that certain.
pub(super) fn is_about(clue: &Clue, node: &Node) -> bool {
    let Some(text) = text(node) else { return false };
    match (clue, node.seen.get().guess) {
        (Clue::Text { address, .. } | Clue::Variant { address, .. }, Some(Reading::Text)) => {
            text.as_ptr().addr() == *address
        }
        (Clue::Scalar(found), None | Some(Reading::Scalar)) => guess::scalar(text) == Some(*found),
        (Clue::Scalar(Scalar::Boolean(_)), Some(Reading::Boolean))
        | (Clue::List, Some(Reading::List))
        | (Clue::Table, Some(Reading::Table | Reading::Datetime | Reading::Duration))
        | (Clue::Nothing, Some(Reading::Nothing)) => true,
        _ => false,
    }
}

/// The readings of `node` that are worth a try after `clue`.
pub(super) fn alternatives(node: &Node, clue: &Clue) -> Vec<Reading> {
    let Some(current) = node.seen.get().guess else { return Vec::new() };
    let mut all = readings(node);
    all.retain(|&reading| reading != current);
    match clue {
        Clue::Text { expected, .. } => all.retain(|reading| reading.suits(expected)),
        Clue::Variant { variants, .. } => {
            let name = variant(text(node).unwrap_or_default(), variants);
            all.retain(|&reading| reading == Reading::Table);
            all.extend(
                variants.iter().find(|&&known| known == name).map(|name| Reading::Variant(name)),
            );
        }
        _ => all.retain(|&reading| reading == Reading::Text),
    }
    all
}
