//! One config that is in use, and what a reload does to it.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::de::leaves::{Leaves, collections, under};
use crate::config::de::trial::Built;
use crate::config::field::cells::{self, Cell};
use crate::config::load::instance::{Basis, Instance};
use crate::config::load::loader::Loader;
use crate::config::model::error::Problem;
use crate::config::model::key::Key;
use crate::config::model::user_code::{Erased, Guarded, contain};
use crate::config::source::sources::Snapshot;

type Texts = BTreeMap<Key, String>;

pub(super) struct Live {
    /// What the sources said at boot, which the fixed fields still hold.
    booted: Texts,
    /// The collections that they set then.
    collections: BTreeSet<Key>,
    /// In field order.
    fields: Vec<Field>,
    /// A private copy, on which to validate new reloadable values with the old fixed ones.
    trial: Option<Guarded<Erased>>,
}

struct Field {
    cell: Cell,
    /// The same field of the trial copy.
    trial: Option<Cell>,
    /// What the sources said when it last changed.
    texts: Vec<(Key, String)>,
}

/// What a reload has read of one config.
pub(super) struct Candidate {
    basis: Basis,
    /// In field order.
    cells: Vec<Cell>,
}

/// A validated change to one config.
pub(super) struct Update<'a> {
    leaves: &'a Leaves,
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
            field_order(loader.twin(snapshot, &instance.basis)?, &instance.basis)?;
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
    Problem::new(Some(&basis.hooks.section()), None, "its destructor panicked")
}

impl Live {
    pub(super) fn new(
        loader: &Loader,
        snapshot: &Snapshot,
        Instance { cells, basis, .. }: &Instance,
    ) -> Result<Self, Problem> {
        let booted = texts(&basis.leaves);
        if cells.is_empty() {
            return Ok(Self {
                booted,
                collections: BTreeSet::new(),
                fields: Vec::new(),
                trial: None,
            });
        }
        // Twins are made from the same entries, so their cells are made in the same order.
        let order = field_order(loader.twin(snapshot, basis)?, basis)?;
        let trial = basis.hooks.validates().then(|| loader.twin(snapshot, basis)).transpose()?;
        let fields = order.into_iter().filter_map(|index| {
            let cell = cells.get(index)?.clone();
            let trial = trial.as_ref().and_then(|twin| twin.cells.get(index).cloned());
            Some(Field { texts: part(&basis.leaves, cell.key()), cell, trial })
        });
        let collections = collections(&basis.root);
        Ok(Self {
            fields: fields.collect(),
            booted,
            collections,
            trial: trial.map(|twin| twin.value),
        })
    }

    /// Finds each field's next value, and validates those with the fixed values in force.
    pub(super) fn plan<'a>(&self, new: &'a Candidate) -> Result<Update<'a>, Problem> {
        let live: Vec<&Cell> = self.fields.iter().map(|field| &field.cell).collect();
        // One that is newly set takes its default's cells away, and one that is gone brings them.
        let now = collections(&new.basis.root);
        let is_position_sound =
            now.is_subset(&self.collections) || now.is_superset(&self.collections);
        let next = cells::pair(&live, &new.cells, is_position_sound);
        if let Some(trial) = &self.trial {
            for (field, next) in self.fields.iter().zip(&next) {
                // Without a key in either, it is not going to change.
                let next = next.filter(|next| next.key().or(field.cell.key()).is_some());
                if let Some(trial) = &field.trial {
                    contain(|| drop(trial.take_value_of(next.unwrap_or(&field.cell))))
                        .ok_or_else(|| destructor_panicked(&new.basis))?;
                }
            }
            let held =
                self.fields.iter().flat_map(|field| field.texts.iter().map(|(_, text)| text));
            let held: Vec<&str> = held.chain(self.booted.values()).map(String::as_str).collect();
            new.basis.validate(trial, &held).map_err(|problem| {
                problem.with_note("with the values that the fixed keys keep until a restart")
            })?;
        }
        Ok(Update { leaves: &new.basis.leaves, next })
    }

    /// Runs none of the user's code, so it cannot stop half-way.
    pub(super) fn apply(&mut self, update: Update, outcome: &mut Outcome) {
        let now = texts(update.leaves);
        let all = self.booted.keys().chain(now.keys());
        let mut differing: BTreeSet<&Key> =
            all.filter(|&key| self.booted.get(key) != now.get(key)).collect();
        for (field, next) in self.fields.iter_mut().zip(&update.next) {
            let Some(next) = next else {
                // Its key is gone from the sources, and it has no default to go back to.
                differing.extend(field.texts.iter().map(|(key, _)| key));
                continue;
            };
            field.cell.identify(next);
            let Some(key) = field.cell.key() else { continue };
            for (leaf, _) in under(&self.booted, key).chain(under(&now, key)) {
                differing.remove(leaf);
            }
            let texts = part(update.leaves, Some(key));
            if texts != field.texts {
                outcome.replaced.extend(field.cell.take_value_of(next).map(|v| (key.clone(), v)));
                outcome.changed.insert(key.clone());
                field.texts = texts;
            }
        }
        outcome.refused.extend(differing.into_iter().cloned());
    }
}

fn texts(leaves: &Leaves) -> Texts {
    let set =
        leaves.iter().filter_map(|(key, leaf)| Some((key.clone(), leaf.as_ref()?.text.clone())));
    set.collect()
}

/// What is set at or under `key`, in the order it is read: an ordered map can change by that alone.
fn part(leaves: &Leaves, key: Option<&Key>) -> Vec<(Key, String)> {
    let part = key.into_iter().flat_map(|key| under(leaves, key));
    let mut part: Vec<_> = part.filter_map(|(key, leaf)| Some((key, leaf.as_ref()?))).collect();
    part.sort_by_key(|(_, leaf)| leaf.position);
    part.into_iter().map(|(key, leaf)| (key.clone(), leaf.text.clone())).collect()
}
