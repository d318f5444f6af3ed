//! Reads the sources again, and changes the reloadable fields if everything is valid.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::entries::Table;
use super::live::{Candidate, Live, Outcome};
use crate::load::instance::Instance;
use crate::load::loader::Loader;
use crate::model::error::{ConfigError, Problem};
use crate::model::key::Key;
use crate::model::user_code::contain;
use crate::source::snapshot::Snapshot;

/// What a successful reload did. It holds keys, never values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloaded {
    changed: Vec<String>,
    refused: Vec<String>,
    warnings: Vec<String>,
}

impl Reloaded {
    /// The reloadable keys that took a new value, and the entries of an `each` config that were added,
    /// changed or removed, sorted.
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

pub struct Reloader {
    loader: Loader,
    /// What the boot read, from which the fixed keys keep their values. It has no layers unless a
    /// config has both reloadable fields and a validation function.
    booted: Snapshot,
    /// Numbers the reads in the order they begin. Files are read outside the lock, so reads may
    /// end in another order.
    reads: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The ordinary configs, each with its position among the wanted ones.
    configs: Vec<(usize, Live)>,
    tables: Vec<Table>,
    /// The files that the values in force were read from.
    files: Vec<PathBuf>,
    /// The newest read that has ended, and the newest that was applied.
    ended: u64,
    applied: u64,
    refused: Vec<String>,
}

impl Reloader {
    pub(super) fn new(
        loader: Loader,
        snapshot: &Snapshot,
        instances: &[Instance],
    ) -> Result<Self, ConfigError> {
        let ordinary = instances.iter().enumerate().filter(|(_, it)| it.entries().is_none());
        let configs =
            all(ordinary.clone().map(|(at, it)| Ok((at, Live::new(&loader, snapshot, it)?))))?;
        let tables = instances.iter().filter_map(Table::of).collect();
        let state = State { configs, tables, files: snapshot.files.clone(), ..State::default() };
        let mut booted = snapshot.keep();
        if !ordinary.into_iter().any(|(_, it)| !it.cells.is_empty() && it.basis.hooks.validates()) {
            booted.layers.clear();
        }
        Ok(Self { loader, booted, reads: AtomicU64::new(0), state: Mutex::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks while it reads the files. On an error, nothing has changed.
    pub fn reload(&self) -> Result<Reloaded, ConfigError> {
        let read = self.reads.fetch_add(1, Ordering::SeqCst) + 1;
        let files = self.state().files.clone();
        let snapshot = self.booted.sources.read_again(&files);
        let loaded = self.loader.load(&snapshot).and_then(|loaded| {
            let warnings = loaded.warnings();
            let tables: Vec<Table> = loaded.instances.iter().filter_map(Table::of).collect();
            let ordinary = loaded.instances.into_iter().filter(|it| it.entries().is_none());
            let candidates = all(ordinary.map(|new| Candidate::new(&self.loader, &snapshot, new)))?;
            Ok((candidates, tables, warnings))
        });

        let mut state = self.state();
        if read > state.ended {
            state.ended = read;
            snapshot.announce();
        }
        drop(state);
        let (candidates, tables, mut warnings) = loaded?;

        // Validation is the user's code, so it runs on a copy of the state, outside the lock. It is
        // repeated if an older read was applied meanwhile.
        let mut outcome = Outcome::default();
        let refused = loop {
            let state = self.state();
            if read < state.applied {
                let refused = state.refused.clone();
                return Ok(Reloaded { changed: Vec::new(), refused, warnings });
            }
            let (configs, applied) = (state.configs.clone(), state.applied);
            drop(state);
            let plans = configs.iter().zip(&candidates).map(|((index, live), new)| {
                live.plan(new, || self.loader.read_again(&self.booted, *index))
            });
            let updates = all(plans)?;

            let mut state = self.state();
            if state.applied == applied {
                for ((_, live), update) in state.configs.iter_mut().zip(updates) {
                    live.apply(update, &mut outcome);
                }
                for (table, new) in state.tables.iter_mut().zip(&tables) {
                    table.apply(new, &mut outcome);
                }
                (state.applied, state.refused) = (read, names(&outcome.refused));
                state.files.clone_from(&snapshot.files);
                break state.refused.clone();
            }
        };

        for (key, replaced) in outcome.replaced {
            if contain(|| drop(replaced)).is_none() {
                warnings.push(format!("`{key}`: the destructor of its previous value panicked"));
            }
        }
        Ok(Reloaded { changed: names(&outcome.changed), refused, warnings })
    }
}

/// Every success, or every problem.
fn all<T>(results: impl Iterator<Item = Result<T, Problem>>) -> Result<Vec<T>, ConfigError> {
    let mut problems = Vec::new();
    let values = results.filter_map(|result| result.map_err(|p| problems.push(p)).ok()).collect();
    if problems.is_empty() { Ok(values) } else { Err(ConfigError::new(problems, Vec::new())) }
}

fn names(keys: &BTreeSet<Key>) -> Vec<String> {
    keys.iter().map(Key::to_string).collect()
}

impl fmt::Debug for Reloader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloader").finish_non_exhaustive()
    }
}
