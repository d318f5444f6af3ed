//! Puts made-up values in the place of wrong and missing ones. serde names only the first field that
//! is missing, and only once all that are there have been read. No such config is ever used.

use super::Repair;
use crate::de::error::Reason;
use crate::de::node::{Node, Role, Shape};
use crate::de::trial::below;

/// Between them they fit the types that configs are usually made of.
const SAMPLES: &[&str] = &[
    "",
    "1",
    "{}",
    "true",
    "1s",
    "127.0.0.1:1",
    "127.0.0.1",
    "http://localhost/",
    "1,1",
    "2000-01-01T00:00:00Z",
    "00000000-0000-0000-0000-000000000000",
];
const MAX_NESTING: usize = 4;

impl Repair<'_> {
    /// Replaces the node at `path` by the next sample that its type accepts, or else leaves it out
    /// and returns `false`.
    pub(super) fn stand_in(&mut self, path: &[usize]) -> bool {
        let node = self.trial.root.at(path);
        let first = match node.role {
            Role::StandIn { sample } => sample + 1,
            Role::Shown | Role::Poisoned if self.stand_ins < MAX_NESTING && !self.is_full() => 0,
            _ => SAMPLES.len(),
        };
        let (key, mistakes) = (node.key.clone(), self.mistakes.len());
        self.stand_ins += 1;
        let is_found = (first..SAMPLES.len()).any(|sample| {
            let node = Node::of_text(key.clone(), SAMPLES[sample], 0..0);
            *self.trial.root.at_mut(path) = Node { role: Role::StandIn { sample }, ..node };
            self.settle(path)
        });
        self.stand_ins -= 1;
        self.mistakes.truncate(mistakes);
        if !is_found {
            self.trial.root.at_mut(path).role = Role::Hidden;
        }
        is_found
    }

    /// Reports that the table at `path` lacks `field`, and gives the path of a stand-in for it.
    pub(super) fn supply(&mut self, path: &[usize], field: &'static str) -> Option<Vec<usize>> {
        let node = self.trial.root.at(path);
        // One that is there has been reported, or belongs to a table that serde has buffered.
        if node.children().iter().any(|child| child.name() == field && child.role != Role::Shown) {
            return None;
        }
        let (key, shape) = (node.key.child(field), node.shape());
        self.report(path, Reason::Missing(Some(field)).into());
        if !matches!(shape, Some(Shape::Struct(_) | Shape::Map)) {
            return None;
        }
        let siblings = self.trial.root.at_mut(path).children_mut();
        siblings.push(Node::new(key, Vec::new()));
        let added = below(path, siblings.len() - 1);
        self.stand_in(&added).then_some(added)
    }
}
