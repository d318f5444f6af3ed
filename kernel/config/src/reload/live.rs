//! One config that is in use, and what a reload does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::de::leaves::{Content, Contents, Leaves, collections, contents, under};
use crate::de::trial::Built;
use crate::field::cells::{self, Cell};
use crate::load::instance::{Basis, Instance};
use crate::load::loader::Loader;
use crate::model::error::Problem;
use crate::model::key::Key;
use crate::model::user_code::{Erased, Guarded};
use crate::source::snapshot::Snapshot;

type Texts = BTreeMap<Key, String>;

#[derive(Clone)]
pub(super) struct Live {
    /// What the sources said at boot, which the fixed fields still hold.
    booted: Arc<Texts>,
    /// The collections that they set then.
    collections: BTreeSet<Key>,
    /// In field order.
    fields: Vec<Field>,
}

#[derive(Clone)]
struct Field {
    cell: Cell,
    /// Its position among the cells of a copy, in the order they are made.
    made: usize,
    /// What the sources said when it last changed.
    contents: Vec<Content>,
}

/// What a reload has read of one config.
pub(super) struct Candidate {
    basis: Basis,
    /// In field order.
    cells: Vec<Cell>,
}

/// A validated change to one config.
pub(super) struct Update<'a> {
    texts: Texts,
    contents: Contents,
    /// For each live field, the cell that holds its next value.
    next: Vec<Option<&'a Cell>>,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) changed: BTreeSet<Key>,
    pub(super) refused: BTreeSet<Key>,
    /// The previous values, to be dropped once every field has changed.
    pub(super) replaced: Vec<(Key, Erased)>,
}

impl Candidate {
    pub(super) fn new(
        loader: &Loader,
        snapshot: &Snapshot,
        instance: Instance,
    ) -> Result<Self, Problem> {
        if !instance.cells.is_empty() {
            // So that a destructor that panics does so before anything has changed.
            field_order(loader.copy(snapshot, &instance.basis)?, &instance.basis)?;
        }
        let Instance { value, cells, basis } = instance;
        let order = cells::field_order(value.into_inner(), &cells);
        let order = order.ok_or_else(|| destructor_panicked(&basis))?;
        Ok(Self { cells: order.into_iter().map(|index| cells[index].clone()).collect(), basis })
    }
}

/// Drops all of a spare config, and gives the indices of its cells in field order.
fn field_order(Built { value, cells, .. }: Built, basis: &Basis) -> Result<Vec<usize>, Problem> {
    let order = cells::field_order(value.into_inner(), &cells);
    let panics = cells.into_iter().map(Cell::release).filter(|released| !released).count();
    order.filter(|_| panics == 0).ok_or_else(|| destructor_panicked(basis))
}

fn destructor_panicked(basis: &Basis) -> Problem {
    Problem::new(Some(&basis.root.key), None, "its destructor panicked")
}

impl Live {
    pub(super) fn new(
        loader: &Loader,
        snapshot: &Snapshot,
        Instance { cells, basis, .. }: &Instance,
    ) -> Result<Self, Problem> {
        let booted = Arc::new(texts(&basis.leaves));
        if cells.is_empty() {
            return Ok(Self { booted, collections: BTreeSet::new(), fields: Vec::new() });
        }
        // Copies are read from the same entries, so their cells are made in the same order.
        let order = field_order(loader.copy(snapshot, basis)?, basis)?;
        let contents = contents(&basis.root, &basis.leaves);
        let fields = order.into_iter().filter_map(|index| {
            let cell = cells.get(index)?.clone();
            Some(Field { contents: part(&contents, cell.key()), cell, made: index })
        });
        let collections = collections(&basis.root);
        Ok(Self { fields: fields.collect(), booted, collections })
    }

    /// Finds each field's next value, and validates those with the fixed values in force.
    /// `as_booted` makes a copy of the config as it was at boot.
    pub(super) fn plan<'a>(
        &self,
        new: &'a Candidate,
        as_booted: impl FnOnce() -> Result<Built, Problem>,
    ) -> Result<Update<'a>, Problem> {
        let live: Vec<&Cell> = self.fields.iter().map(|field| &field.cell).collect();
        // One that is newly set takes its default's cells away, and one that is gone brings them.
        let now = collections(&new.basis.root);
        let is_position_sound =
            now.is_subset(&self.collections) || now.is_superset(&self.collections);
        let mut next = cells::pair(&live, &new.cells, is_position_sound);
        let texts = texts(&new.basis.leaves);
        let replaced = self.replaced_items(&texts, &new.cells);
        for (cell, next) in live.iter().zip(&mut next) {
            let item = cell.key().or(next.and_then(Cell::key)).and_then(Key::outermost_item);
            next.take_if(|_| item.is_some_and(|item| replaced.contains(&item)));
        }
        if new.basis.hooks.validates() && !self.fields.is_empty() {
            let trial = as_booted()?;
            for (field, next) in self.fields.iter().zip(&next) {
                // Without a key in either, it is not going to change.
                let next = next.filter(|next| next.key().or(field.cell.key()).is_some());
                if let Some(trial) = trial.cells.get(field.made) {
                    drop(Guarded::new(trial.take_value_of(next.unwrap_or(&field.cell))));
                }
            }
            let held = self
                .fields
                .iter()
                .flat_map(|field| field.contents.iter().map(|content| &content.text));
            let held: Vec<&str> = held.chain(self.booted.values()).map(String::as_str).collect();
            new.basis.validate(&new.basis.root.key, &trial.value, &held).map_err(|problem| {
                problem.with_note("with the values that the fixed keys keep until a restart")
            })?;
        }
        Ok(Update { texts, contents: contents(&new.basis.root, &new.basis.leaves), next })
    }

    /// The keys whose text is not what it was at boot.
    fn differing<'a>(&'a self, now: &'a Texts) -> impl Iterator<Item = &'a Key> {
        self.booted.keys().chain(now.keys()).filter(|&key| self.booted.get(key) != now.get(key))
    }

    /// The items of lists in which a fixed key differs. Only its position names an item, so another
    /// may have moved there, whose values are not meant for this one.
    fn replaced_items(&self, now: &Texts, later: &[Cell]) -> BTreeSet<Key> {
        let mut fixed: BTreeSet<&Key> = self.differing(now).collect();
        for key in self.fields.iter().map(|field| &field.cell).chain(later).filter_map(Cell::key) {
            for (leaf, _) in under(&self.booted, key).chain(under(now, key)) {
                fixed.remove(leaf);
            }
        }
        fixed.into_iter().filter_map(Key::outermost_item).collect()
    }

    /// Runs none of the user's code, so it cannot stop half-way.
    pub(super) fn apply(&mut self, update: Update, outcome: &mut Outcome) {
        let now = &update.texts;
        let mut differing: BTreeSet<Key> = self.differing(now).cloned().collect();
        for (field, next) in self.fields.iter_mut().zip(&update.next) {
            let Some(next) = next else {
                // Its key is gone and it has no default to go back to, or its item was replaced.
                if part(&update.contents, field.cell.key()) != field.contents {
                    differing.extend(field.contents.iter().map(|content| content.key.clone()));
                }
                continue;
            };
            field.cell.identify(next);
            let Some(key) = field.cell.key() else { continue };
            for (leaf, _) in under(&self.booted, key).chain(under(now, key)) {
                differing.remove(leaf);
            }
            let contents = part(&update.contents, Some(key));
            if contents != field.contents {
                outcome.replaced.extend(field.cell.take_value_of(next).map(|v| (key.clone(), v)));
                outcome.changed.insert(key.clone());
                field.contents = contents;
            }
        }
        outcome.refused.extend(differing);
    }
}

fn texts(leaves: &Leaves) -> Texts {
    let set =
        leaves.iter().filter_map(|(key, leaf)| Some((key.clone(), leaf.as_ref()?.text.clone())));
    set.collect()
}

/// What is set at or under `key`, in the order it is read: an ordered map can change by that alone.
pub(super) fn part(contents: &Contents, key: Option<&Key>) -> Vec<Content> {
    let part = key.into_iter().flat_map(|key| under(contents, key));
    let mut part: Vec<_> = part.map(|(_, positioned)| positioned).collect();
    part.sort_by_key(|(position, _)| *position);
    part.into_iter().map(|(_, content)| content.clone()).collect()
}
