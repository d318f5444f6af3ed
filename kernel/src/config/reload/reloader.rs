//! Reads the sources again, and changes the reloadable fields if everything is valid.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::config::de::pass::{Leaves, under};
use crate::config::field::cells::{self, Cell};
use crate::config::load::hooks::Erased;
use crate::config::load::loader::{Instance, Loader};
use crate::config::model::error::{ConfigError, Problem};
use crate::config::model::key::Key;

/// What a successful reload did. It holds keys, never values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloaded {
    changed: Vec<String>,
    refused: Vec<String>,
    warnings: Vec<String>,
}

impl Reloaded {
    /// The reloadable keys that took a new value, sorted.
    pub fn changed(&self) -> &[String] {
        &self.changed
    }

    /// The fixed keys that now differ in the sources, sorted. They keep their value until a
    /// restart, and every reload names them again.
    pub fn refused(&self) -> &[String] {
        &self.refused
    }

    /// What looks wrong but did not stop the reload, such as an unknown key.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

pub(crate) struct Reloader {
    loader: Loader,
    /// Also keeps two reloads from interleaving.
    live: Mutex<Vec<Live>>,
}

type Texts = BTreeMap<Key, String>;

/// A config that is in use.
struct Live {
    /// What the sources said at boot, which the fixed fields still hold.
    booted: Texts,
    /// In field order.
    fields: Vec<Field>,
    /// A private copy, on which to validate new reloadable values with the old fixed ones.
    rehearsal: Option<Erased>,
}

struct Field {
    cell: Cell,
    /// The same field of the rehearsal copy.
    understudy: Option<Cell>,
    /// What the sources said when it last changed.
    texts: Texts,
}

impl Reloader {
    pub(in crate::config) fn new(
        loader: Loader,
        instances: Vec<Instance>,
    ) -> Result<Self, ConfigError> {
        let live = instances.iter().map(|instance| Live::new(&loader, instance));
        let live = live.collect::<Result<_, _>>();
        let live = live.map_err(|problem| ConfigError::new(vec![problem], Vec::new()))?;
        Ok(Self { loader, live: Mutex::new(live) })
    }

    /// Blocks while it reads the files. On an error, nothing has changed.
    pub(crate) fn reload(&self) -> Result<Reloaded, ConfigError> {
        let mut live = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = self.loader.load()?;
        let (mut updates, mut problems) = (Vec::new(), Vec::new());
        for (live, instance) in live.iter().zip(loaded.instances) {
            match live.prepare(instance) {
                Ok(update) => updates.push(update),
                Err(problem) => problems.push(problem),
            }
        }
        if !problems.is_empty() {
            return Err(ConfigError::new(problems, Vec::new()));
        }
        let (mut changed, mut refused) = (BTreeSet::new(), BTreeSet::new());
        for (live, update) in live.iter_mut().zip(updates) {
            live.apply(update, &mut changed, &mut refused);
        }
        let names = |keys: BTreeSet<Key>| keys.iter().map(Key::to_string).collect();
        Ok(Reloaded { changed: names(changed), refused: names(refused), warnings: loaded.warnings })
    }
}

/// A validated change to one config.
struct Update {
    texts: Texts,
    /// For each live field, the cell that holds its next value.
    next: Vec<Option<Cell>>,
}

impl Live {
    fn new(loader: &Loader, instance: &Instance) -> Result<Self, Problem> {
        let booted = texts(&instance.leaves);
        if instance.cells.is_empty() {
            return Ok(Self { booted, fields: Vec::new(), rehearsal: None });
        }
        // Twins are made from the same entries, so their cells are made in the same order.
        let spare = loader.twin(instance)?;
        let order = cells::field_order(spare.value, &spare.cells);
        let rehearsal = instance.hooks.validates().then(|| loader.twin(instance)).transpose()?;
        let fields = order.into_iter().filter_map(|index| {
            let cell = instance.cells.get(index)?.clone();
            let understudy = rehearsal.as_ref().and_then(|twin| twin.cells.get(index).cloned());
            Some(Field { texts: part(&booted, cell.key()), cell, understudy })
        });
        Ok(Self { fields: fields.collect(), booted, rehearsal: rehearsal.map(|twin| twin.value) })
    }

    fn prepare(&self, mut instance: Instance) -> Result<Update, Problem> {
        let value = std::mem::replace(&mut instance.value, Arc::new(()));
        let order = cells::field_order(value, &instance.cells);
        let later: Vec<&Cell> = order.into_iter().map(|index| &instance.cells[index]).collect();
        let live: Vec<&Cell> = self.fields.iter().map(|field| &field.cell).collect();
        let next = cells::pair(&live, &later);

        if let Some(rehearsal) = &self.rehearsal {
            for (field, next) in self.fields.iter().zip(&next) {
                // Without a key in either, it is not going to change.
                let next = next.filter(|next| next.key().or(field.cell.key()).is_some());
                if let Some(understudy) = &field.understudy {
                    understudy.storage.copy_from(&*next.unwrap_or(&field.cell).storage);
                }
            }
            let held = self.fields.iter().flat_map(|field| field.texts.values());
            let held: Vec<&str> = held.chain(self.booted.values()).map(String::as_str).collect();
            instance.validate(rehearsal, &held).map_err(|problem| {
                problem.with_note("with the values that the fixed keys keep until a restart")
            })?;
        }
        let next = next.into_iter().map(|cell| cell.cloned()).collect();
        Ok(Update { texts: texts(&instance.leaves), next })
    }

    fn apply(&mut self, update: Update, changed: &mut BTreeSet<Key>, refused: &mut BTreeSet<Key>) {
        let all = self.booted.keys().chain(update.texts.keys());
        let mut differing: BTreeSet<&Key> =
            all.filter(|&key| self.booted.get(key) != update.texts.get(key)).collect();
        for (field, next) in self.fields.iter_mut().zip(&update.next) {
            let Some(next) = next else {
                // Its key is gone from the sources, and it has no default to go back to.
                differing.extend(field.texts.keys());
                continue;
            };
            field.cell.identify(next);
            let Some(key) = field.cell.key() else { continue };
            for (leaf, _) in under(&self.booted, key).chain(under(&update.texts, key)) {
                differing.remove(leaf);
            }
            let texts = part(&update.texts, Some(key));
            if texts != field.texts {
                field.cell.storage.copy_from(&*next.storage);
                field.texts = texts;
                changed.insert(key.clone());
            }
        }
        refused.extend(differing.into_iter().cloned());
    }
}

fn texts(leaves: &Leaves) -> Texts {
    let set = leaves.iter().filter_map(|(key, entry)| Some((key, entry.as_ref()?)));
    set.map(|(key, entry)| (key.clone(), entry.text().unwrap_or_default().to_owned())).collect()
}

fn part(texts: &Texts, key: Option<&Key>) -> Texts {
    let part = key.into_iter().flat_map(|key| under(texts, key));
    part.map(|(key, text)| (key.clone(), text.clone())).collect()
}

impl fmt::Debug for Reloader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloader").finish_non_exhaustive()
    }
}
