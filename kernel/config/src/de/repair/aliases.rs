//! Joins a field that one source sets by its name and another by an alias.

use std::sync::Arc;

use super::Repair;
use crate::de::error::{Clue, DeError};
use crate::de::merge;
use crate::de::node::{Node, Role, Shape};
use crate::de::trial::below;
use crate::model::entry::{Entry, Origin};

/// How many keys are left out in turn to find the two.
const MAX_SUSPECTS: usize = 512;

impl Repair<'_> {
    /// Returns whether `error` was about two names in different layers, which are now one node.
    pub(super) fn merge_aliases(&mut self, path: &[usize], error: &DeError) -> bool {
        let (Clue::Duplicate(field), false) = (&error.clue, error.is_inner) else { return false };
        let Some((parent, pair)) = self.neighbours(path).or_else(|| self.by_omission(path, field))
        else {
            return false;
        };
        let table = self.trial.root.at(&parent);
        let names = pair.map(|index| table.children()[index].name());
        let Some(joined) = self.join(table, names) else { return false };

        let keys = names.map(|name| table.key.child(name));
        self.mistakes.retain(|mistake| !keys.iter().any(|key| key.contains(&mistake.key)));
        let nodes = self.trial.root.at_mut(&parent).children_mut();
        nodes[pair[0]].role = Role::Hidden;
        nodes[pair[1]] = joined;
        true
    }

    /// In a struct they are the last two that were shown.
    fn neighbours(&self, path: &[usize]) -> Option<(Vec<usize>, [usize; 2])> {
        let children = self.trial.root.at(path).children.get()?;
        let last = children.last.get();
        let before = children.nodes[..last].iter().rposition(|node| node.role != Role::Hidden)?;
        matches!(children.shape, Shape::Struct(_)).then(|| (path.to_vec(), [before, last]))
    }

    /// Elsewhere they are the two without either of which the error goes away.
    fn by_omission(
        &mut self,
        path: &[usize],
        field: &'static str,
    ) -> Option<(Vec<usize>, [usize; 2])> {
        let mut budget = MAX_SUSPECTS;
        for parent in self.trial.buffered(path).into_iter().rev() {
            let mut found = Vec::new();
            for index in 0..self.trial.root.at(&parent).children().len() {
                budget = budget.checked_sub(1)?;
                let child = below(&parent, index);
                let is_cause = self.trial.with_role(&child, Role::Hidden, |trial| {
                    let name = trial.root.at(&child).name();
                    trial.attempt(path).err().is_none_or(|error| {
                        error.clue != Clue::Duplicate(field) && error.missing() != Some(name)
                    })
                });
                found.extend(is_cause.then_some(index));
            }
            if let [first, second] = found[..] {
                return Some((parent, [first, second]));
            }
        }
        None
    }

    /// One node of both `names`, called as the higher layer calls it. `None` if one source has both.
    fn join(&self, table: &Node, names: [&str; 2]) -> Option<Node> {
        let layers = merge::tables(&table.stack).ok()?;
        let mut entries: Vec<(usize, &str, Arc<Entry>)> = Vec::new();
        for name in names {
            let node = table.children().iter().find(|node| node.name() == name)?;
            let stack = match node.role {
                Role::Shown => node.stack.clone(),
                _ => merge::slot(&layers, &names, name).stack(self.trial.pass.snapshot),
            };
            for entry in stack {
                entries.push((layers.iter().position(|layer| holds(layer, &entry))?, name, entry));
            }
        }
        entries.sort_by_key(|&(layer, ..)| layer);
        // Variables of one rank have no order among themselves.
        let rank = |entry: &Entry| {
            let is_value = entry.text().is_some() && !entry.is_blank();
            entry.origin.variable().filter(|_| is_value).map(|variable| variable.rank)
        };
        let clash = entries.windows(2).any(|pair| {
            pair[0].0 == pair[1].0 || rank(&pair[0].2).is_some_and(|r| Some(r) == rank(&pair[1].2))
        });
        let key = table.key.child(entries.last()?.1);
        (!clash).then(|| Node::new(key, entries.into_iter().map(|(.., entry)| entry).collect()))
    }
}

/// A mounted secret is an entry of its own, with the origin of the variable that names it.
fn holds(layer: &Entry, entry: &Arc<Entry>) -> bool {
    match &entry.origin {
        Origin::Variable(_) => layer.origin == entry.origin,
        _ => layer.members().into_iter().flatten().any(|member| Arc::ptr_eq(&member.entry, entry)),
    }
}
