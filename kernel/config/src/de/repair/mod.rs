//! Finds out how a tree has to be read, or everything that is wrong with it.

mod aliases;
mod search;
pub(super) mod spelling;
mod stand_in;
mod swallowed;

use std::sync::Arc;

use self::search::Failure;
use super::error::{Clue, DeError, Reason};
use super::merge::Stack;
use super::node::{Node, Role, Shape};
use super::pass::Pass;
use super::reader::Outcome;
use super::trial::{Built, Read, Trial, below};
use crate::model::entry::Entry;
use crate::model::key::Key;

/// How many mistakes of one config are looked for.
pub(crate) const MAX_MISTAKES: usize = 50;

pub(crate) struct Mistake {
    pub(crate) key: Key,
    pub(crate) origin: Option<String>,
    pub(crate) reason: Reason,
    /// The entries that a message from the user's code may quote from.
    pub(crate) stack: Stack,
}

/// Reads the config whose section is `key`. Gives the tree as it was last read, too.
pub(crate) fn deserialize<'a>(
    pass: Pass<'a>,
    read: Read,
    key: &Key,
    mut layers: Stack,
) -> (Trial<'a>, Result<Built, Vec<Mistake>>) {
    loop {
        let trial = Trial { pass, read, root: Node::new(key.clone(), layers.clone()) };
        let mut repair = Repair { trial, mistakes: Vec::new(), unset: Vec::new(), stand_ins: 0 };
        let result = repair.run();
        if repair.unset.is_empty() {
            return (repair.trial, result);
        }
        repair.unset.iter().filter(|entry| entry.is_null()).for_each(|null| null.unset());
        // The whole layer goes, and with it any table that only this variable brought about.
        let variables = || repair.unset.iter().filter(|entry| !entry.is_null());
        layers.retain(|layer| !variables().any(|empty| sets_only(layer, empty)));
    }
}

/// Whether `layer` is the variable or the override that holds `leaf`.
fn sets_only(layer: &Arc<Entry>, leaf: &Arc<Entry>) -> bool {
    Arc::ptr_eq(layer, leaf)
        || matches!(layer.members(), Some([only]) if sets_only(&only.entry, leaf))
}

struct Repair<'a> {
    trial: Trial<'a>,
    mistakes: Vec<Mistake>,
    /// The empty variables and nulls that their types refused, which makes them unset.
    unset: Vec<Arc<Entry>>,
    /// How many stand-ins are being tried, one inside the other.
    stand_ins: usize,
}

impl Repair<'_> {
    fn run(&mut self) -> Result<Built, Vec<Mistake>> {
        let is_doubtful = |node: &Node| spelling::is_open(node) || swallowed::is_doubtful(node);
        match self.trial.build() {
            Ok(built) if self.trial.root.find(is_doubtful).is_empty() => return Ok(built),
            // It would only panic again.
            Err(error) if error.clue == Clue::Panic => {
                self.report(&[], error);
                return Err(std::mem::take(&mut self.mistakes));
            }
            _ => {}
        }
        while self.settle(&[]) && self.faults() == 0 {
            for refused in swallowed::recover(&mut self.trial) {
                self.unset.extend(self.empty_variable(&refused));
            }
            if !spelling::probe(&mut self.trial) {
                break;
            }
        }
        if self.faults() == 0 {
            match self.trial.build() {
                Ok(built) => return Ok(built),
                Err(error) => self.report(&[], error),
            }
        }
        Err(std::mem::take(&mut self.mistakes))
    }

    fn faults(&self) -> usize {
        self.mistakes.len() + self.unset.len()
    }

    fn is_full(&self) -> bool {
        self.stand_ins == 0 && self.mistakes.len() >= MAX_MISTAKES
    }

    /// Reports what is wrong at and under `path`. Returns whether the node can be read now, with
    /// stand-ins for the wrong values.
    fn settle(&mut self, path: &[usize]) -> bool {
        match self.trial.outcome(path) {
            Outcome::Accepted => return true,
            Outcome::WrongValue(_) => {}
            Outcome::WrongName(error) => {
                self.report(path, error);
                let node = self.trial.root.at_mut(path);
                // Reported now, so not again as an unknown key.
                node.stack.iter().for_each(|entry| entry.claim());
                node.role = Role::Hidden;
                return true;
            }
        }
        let faults = self.faults();
        self.settle_children(path);
        // The stand-in that was placed last, which only a read of this node can judge.
        let mut last_stand_in: Option<Vec<usize>> = None;
        while !self.is_full() {
            let Err(Failure { error, culprit }) = search::read(&mut self.trial, path) else {
                return true;
            };
            if let Some(culprit) = culprit.filter(|culprit| culprit != path) {
                if self.trial.root.at(&culprit).role == Role::Shown {
                    self.report(&culprit, error);
                }
                // What lies inside text is made anew with each reading of it, so all of it goes.
                let is_text =
                    |end: &usize| self.trial.root.at(&culprit[..*end]).seen.get().guess.is_some();
                let whole =
                    &culprit[..(path.len()..culprit.len()).find(is_text).unwrap_or(culprit.len())];
                if whole == path {
                    return false;
                }
                self.stand_in(whole);
                last_stand_in = Some(whole.to_vec());
            } else if let Some(field) = error.missing() {
                if spelling::adopt(&mut self.trial, path, field) {
                    self.settle_children(path);
                    continue;
                }
                // The parts of a `Duration` are not keys that anyone means to write.
                let is_duration = matches!(
                    self.trial.root.at(path).shape(),
                    Some(Shape::Struct(["secs", "nanos"]))
                );
                if is_duration && self.faults() > faults {
                    return false;
                }
                last_stand_in = self.supply(path, field);
                if last_stand_in.is_none() {
                    return false;
                }
            } else if self.respell(path, &error) || self.merge_aliases(path, &error) {
                self.settle_children(path);
            } else if self.faults() == faults {
                return self.last_resort(path, error);
            } else if !last_stand_in.as_ref().is_some_and(|stand_in| self.stand_in(stand_in)) {
                // Likely a consequence of what was reported.
                return false;
            }
        }
        false
    }

    fn settle_children(&mut self, path: &[usize]) {
        let indices: Vec<usize> =
            self.trial.root.at(path).shown().map(|(index, _)| index).collect();
        for index in indices {
            let child = below(path, index);
            if !self.is_full() && !self.settle(&child) {
                self.stand_in(&child);
            }
        }
    }

    /// Returns whether `error` was about the name of a variable, which is now spelt as its field.
    fn respell(&mut self, path: &[usize], error: &DeError) -> bool {
        matches!(error.clue, Clue::Misspelt(field) if spelling::adopt(&mut self.trial, path, field))
    }

    fn last_resort(&mut self, path: &[usize], error: DeError) -> bool {
        let node = self.trial.root.at_mut(path);
        let may_differ = node.role == Role::Shown && !node.ignores_hints && !error.is_final();
        if may_differ && node.children.get().is_none() && !node.seen.get().is_untyped {
            // A type may ask for a number and take "10MB" too.
            node.ignores_hints = true;
            let before = (self.mistakes.len(), self.unset.len());
            if self.settle(path) && before == (self.mistakes.len(), self.unset.len()) {
                return true;
            }
            self.mistakes.truncate(before.0);
            self.unset.truncate(before.1);
        }
        if !self.unset_buffered(path) {
            self.report(path, error);
        }
        false
    }

    /// Unsets the empty variables without which the buffered values at `path` can be read, if any.
    fn unset_buffered(&mut self, path: &[usize]) -> bool {
        let mut empty = self.trial.buffered(path).split_off(1);
        empty.retain(|path| self.empty_variable(path).is_some());
        for chosen in empty.chunks(1).chain((empty.len() > 1).then_some(&empty[..])) {
            let kept: Vec<Node> = chosen.iter().map(|path| self.uncover(path)).collect();
            let helps = search::read(&mut self.trial, path).is_ok();
            for (path, node) in chosen.iter().zip(kept) {
                self.unset.extend(node.top().cloned().filter(|_| helps));
                *self.trial.root.at_mut(path) = node;
            }
            if helps {
                return true;
            }
        }
        false
    }

    /// Replaces a node by one without its top layer, and gives it back.
    fn uncover(&mut self, path: &[usize]) -> Node {
        let node = self.trial.root.at_mut(path);
        let mut lower = Node::new(node.key.clone(), node.stack[..node.stack.len() - 1].to_vec());
        if lower.stack.is_empty() {
            lower.role = Role::Hidden;
        }
        std::mem::replace(node, lower)
    }

    /// The empty variable at `path`, or the null there, unless that would hide another value.
    fn empty_variable(&self, path: &[usize]) -> Option<Arc<Entry>> {
        let node = self.trial.root.at(path);
        let is_member = !path.is_empty() && node.key.last_name().is_some();
        if is_member && node.stack.iter().all(|entry| entry.is_null()) {
            return node.top().filter(|top| !top.is_unset()).cloned();
        }
        let top = node.top().filter(|top| top.is_blank())?;
        self.trial.root.stack.iter().any(|layer| sets_only(layer, top)).then(|| top.clone())
    }

    fn report(&mut self, path: &[usize], error: DeError) {
        if let Some(empty) = self.empty_variable(path) {
            return self.unset.push(empty);
        }
        let node = self.trial.root.at(path);
        let (key, origin, stack) = (node.key.clone(), node.origins(), node.stack.clone());
        self.mistakes.push(Mistake { key, origin, reason: error.reason, stack });
    }
}
