//! Runs a config's `Deserialize` over its tree, or over one node of it.

use std::cell::Cell;

use super::error::{Clue, DeError, errors, refusals};
use super::guess::Reading;
use super::node::{Node, Role};
use super::pass::Pass;
use super::reader::{Focus, Outcome, Reader};
use crate::field::cells;
use crate::field::path::{self, ResolvedPaths};
use crate::model::user_code::{Erased, Guarded, contain};

pub(crate) type Read = fn(Reader<'_>) -> Result<Erased, DeError>;

/// A deserialized config.
pub(crate) struct Built {
    pub(crate) value: Guarded<Erased>,
    /// Its reloadable fields, in the order they were made.
    pub(crate) cells: Vec<cells::Cell>,
    pub(super) paths: ResolvedPaths,
    /// Whether a type made an error and went on.
    pub(super) dropped_errors: bool,
}

pub(crate) fn build(pass: Pass, read: Read, root: &Node) -> Result<Built, DeError> {
    let (((value, paths), cells), errors) =
        errors(|| cells::made_by(|| run(read, Reader { pass, node: root, focus: None })));
    Ok(Built { value: value?, cells, paths, dropped_errors: !errors.is_empty() })
}

fn run(read: Read, reader: Reader) -> (Result<Guarded<Erased>, DeError>, ResolvedPaths) {
    path::resolving(|| {
        let within = cells::Within::enter(&reader.node.key, false);
        let value = contain(|| read(reader));
        drop(within);
        value.unwrap_or_else(|| Err(panicked())).map(Guarded::new)
    })
}

fn panicked() -> DeError {
    DeError::plain("its `Deserialize` panicked").with(Clue::Panic)
}

/// A tree that is being tried out. A node in it is named by its path: the indices that lead there.
pub(crate) struct Trial<'a> {
    pub(crate) pass: Pass<'a>,
    pub(crate) read: Read,
    pub(crate) root: Node,
}

impl Trial<'_> {
    pub(crate) fn build(&self) -> Result<Built, DeError> {
        build(self.pass, self.read, &self.root)
    }

    /// Reads one node, at a cost that does not grow with the rest of the config.
    pub(super) fn outcome(&self, path: &[usize]) -> Outcome {
        let outcome = Cell::new(None);
        let focus = Some(Focus { path, outcome: &outcome });
        match run(self.read, Reader { pass: self.pass, node: &self.root, focus }).0 {
            Err(error) if path.is_empty() => Outcome::WrongValue(error),
            Err(error) if error.clue == Clue::Panic => {
                outcome.into_inner().unwrap_or(Outcome::WrongValue(error))
            }
            // If the type never got there, the mistake is one of a node above.
            _ => outcome.into_inner().unwrap_or(Outcome::Accepted),
        }
    }

    pub(super) fn attempt(&self, path: &[usize]) -> Result<(), DeError> {
        match self.outcome(path) {
            Outcome::Accepted => Ok(()),
            Outcome::WrongName(error) | Outcome::WrongValue(error) => Err(error),
        }
    }

    /// Whether the node can be read, and every refusal on the way, even those that a type ignores.
    pub(super) fn observe(&self, path: &[usize]) -> (bool, Vec<Clue>) {
        refusals(|| self.attempt(path).is_ok())
    }

    /// Runs `test` while the node at `path` has another role.
    pub(super) fn with_role<T>(
        &mut self,
        path: &[usize],
        role: Role,
        test: impl FnOnce(&Self) -> T,
    ) -> T {
        let before = std::mem::replace(&mut self.root.at_mut(path).role, role);
        let output = test(self);
        self.root.at_mut(path).role = before;
        output
    }

    /// The config as it would be if no source set the node at `path`.
    pub(crate) fn build_without(&mut self, path: &[usize]) -> Option<Built> {
        self.with_role(path, Role::Hidden, |trial| trial.build().ok())
    }

    /// Whether `name` is another name of a field that is set, in the struct at `path`.
    pub(crate) fn is_alias(&mut self, path: &[usize], name: &str) -> bool {
        let node = self.root.at_mut(path);
        let extra = Node { role: Role::Poisoned, ..Node::new(node.key.child(name), Vec::new()) };
        node.children_mut().push(extra);
        let result = self.attempt(path);
        self.root.at_mut(path).children_mut().pop();
        result.is_err_and(|error| matches!(error.clue, Clue::Duplicate(_)))
    }

    /// The nodes that serde buffers for the one at `path`, and that node first.
    pub(super) fn buffered(&self, path: &[usize]) -> Vec<Vec<usize>> {
        let mut found = vec![path.to_vec()];
        let mut next = 0;
        while let Some(path) = found.get(next).cloned() {
            let parent = self.root.at(&path);
            for (index, child) in parent.children().iter().enumerate() {
                let seen = child.seen.get();
                // A buffer may also be the user's own, such as a `toml::Value`. A tag is in none.
                let is_tag = matches!(seen.guess, Some(Reading::Variant(_)));
                let is_kept = seen.is_buffered
                    || (seen.is_untyped && parent.seen.get().is_untyped && !is_tag);
                if is_kept && child.role != Role::Hidden {
                    found.push(below(&path, index));
                }
            }
            next += 1;
        }
        found
    }
}

pub(crate) fn below(path: &[usize], index: usize) -> Vec<usize> {
    [path, &[index]].concat()
}
