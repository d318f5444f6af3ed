//! What a table keeps under its lock, and the changes to it that the machine asks for.

use std::collections::{BTreeMap, HashSet};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::machine::{Input, KeyEffect, KeyInput, KeyRefusal, Keys, Usage};
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::error::KeyError;
use super::index::{Id, Index};
use super::opening::{Held, Opened, Opening, Site};
use crate::boot::state::inbox::SharedFailure;
use crate::boot::state::settings::after;
use crate::context::Value;
use crate::health::KeysHealth;

/// How many failed keys health names.
const CAUSES_SHOWN: usize = 3;

pub(super) struct State {
    pub(super) machine: Keys<SharedFailure>,
    pub(super) index: Box<dyn Index>,
    /// By the machine's numbers.
    pub(super) entries: Vec<Option<Entry>>,
    /// The open keys whose checks or tasks have problems, each with its source.
    pub(super) problems: BTreeMap<usize, Vec<(String, String)>>,
    /// When the openings that are told to close must have ended, if not after the usual time.
    pub(super) cutoff: Option<Instant>,
    /// What the timer's task is waiting for.
    pub(super) timer: Option<std::time::Instant>,
}

pub(super) struct Entry {
    pub(super) id: Id,
    /// Its entry of the config table.
    pub(super) config: Option<Value>,
    /// What the callers of `open` wait for. Its lease keeps the key until they have taken theirs.
    pub(super) attempt: Option<Arc<Attempt>>,
    pub(super) opening: Option<Arc<Opening>>,
    pub(super) opened: Option<Arc<Opened>>,
    pub(super) sites: Vec<Arc<Site>>,
}

pub(super) struct Attempt {
    pub(super) location: &'static Location<'static>,
    pub(super) result: SetOnce<Result<Held, KeyError>>,
}

impl Entry {
    pub(super) fn lease(&mut self, location: &'static Location<'static>) -> Option<Held> {
        let opened = self.opened.clone()?;
        let known = self.sites.iter().position(|site| site.location == location);
        let place = known.unwrap_or_else(|| {
            self.sites.push(Arc::new(Site { opened, location }));
            self.sites.len() - 1
        });
        Some(Held(self.sites[place].clone()))
    }

    pub(super) fn idle_since(&self) -> Option<std::time::Instant> {
        let is_idle = self.sites.iter().all(|site| Arc::strong_count(site) == 1);
        // A lease notes its end before it lets go of its site.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        self.opened.as_ref().filter(|_| is_idle).map(|opened| opened.last_used().into_std())
    }
}

impl State {
    pub(super) fn entry(&mut self, number: usize) -> &mut Entry {
        self.entries[number].as_mut().expect("the machine and the table know the same keys")
    }

    pub(super) fn find_or_insert(&mut self, id: &Id) -> usize {
        self.index.get(&*id.value).unwrap_or_else(|| {
            let number = self.machine.insert();
            self.index.insert(id.value.clone(), number);
            self.entries.resize_with(self.entries.len().max(number + 1), || None);
            let (id, sites) = (id.clone(), Vec::new());
            self.entries[number] =
                Some(Entry { id, config: None, attempt: None, opening: None, opened: None, sites });
            number
        })
    }

    pub(super) fn health(&self) -> KeysHealth {
        let text = |number: usize| self.entries[number].as_ref().map_or("", |entry| &entry.id.text);
        let failed = self.machine.failed();
        let count = failed.len() + self.problems.len();
        let failed = failed.map(|(number, refusal)| match error_of(refusal.clone()) {
            KeyError::Failed(failure) => failure.to_string(),
            other => format!("`{}` is not open: {other}", text(number)),
        });
        let troubled = self.problems.iter().flat_map(|(&number, problems)| {
            let (source, problem) = problems.first()?;
            Some(format!("{source} of key `{}` fails: {problem}", text(number)))
        });
        let causes = failed.chain(troubled).take(CAUSES_SHOWN).collect();
        KeysHealth { open: self.machine.open_count(), failed: count, causes }
    }
}

/// A table while it is locked for writing.
pub(super) struct Change<'a> {
    /// The time that a key has to close, unless the set gives it a `cutoff`.
    pub(super) close_timeout: Duration,
    pub(super) state: &'a mut State,
    /// Dropped after the lock has been let go, since users' destructors may run.
    pub(super) dropped: Vec<Box<dyn Send>>,
    /// Spawned after that too, since a task that is refused ends at once, and takes the lock.
    pub(super) begun: Vec<Begun>,
}

pub(super) struct Begun {
    pub(super) number: usize,
    pub(super) id: Id,
    pub(super) value: Value,
    pub(super) opening: Arc<Opening>,
}

impl Change<'_> {
    pub(super) fn feed(&mut self, input: impl FnOnce(&mut Keys<SharedFailure>, Usage<'_>)) {
        let State { machine, entries, .. } = &mut *self.state;
        let idle_since = |number: usize| entries[number].as_ref()?.idle_since();
        input(machine, Usage { now: Instant::now().into_std(), idle_since: &idle_since });
        while let Some((number, effect)) = self.state.machine.next_effect() {
            self.carry_out(number, effect);
        }
    }

    pub(super) fn handle(&mut self, number: usize, input: KeyInput<SharedFailure>) {
        self.feed(|machine, usage| machine.handle(usage, number, input));
    }

    fn carry_out(&mut self, number: usize, effect: KeyEffect<SharedFailure>) {
        let (cutoff, entry) = (self.state.cutoff, self.state.entry(number));
        match effect {
            KeyEffect::Open => {
                let opening = entry.opening.insert(Arc::default()).clone();
                let value = entry.config.clone().unwrap_or_else(|| entry.id.value.clone());
                self.begun.push(Begun { number, id: entry.id.clone(), value, opening });
            }
            KeyEffect::Close => {
                self.dropped.extend(entry.opened.take().map(|opened| Box::new(opened) as _));
                let usual = || after(Instant::now(), self.close_timeout);
                if let Some(opening) = &entry.opening {
                    let _ = opening.closing.set(());
                    opening
                        .send(Input::Shutdown { cutoff: cutoff.unwrap_or_else(usual).into_std() });
                }
                self.state.problems.remove(&number);
            }
            KeyEffect::Answer(result) => {
                let Some(attempt) = entry.attempt.take() else { return };
                let lease = |()| entry.lease(attempt.location).ok_or(KeyError::Closed);
                let _ = attempt.result.set(result.map_err(error_of).and_then(lease));
                self.dropped.push(Box::new(attempt));
            }
            KeyEffect::Forget => {
                let id = entry.id.value.clone();
                self.state.index.remove(&*id);
                self.dropped.push(Box::new(self.state.entries[number].take()));
            }
        }
    }

    /// Declares these keys and no others. One whose config is another value than before is rebuilt.
    pub(super) fn declare(&mut self, keys: &[(Id, Option<Value>)]) {
        let kept: HashSet<_> =
            keys.iter().filter_map(|(id, _)| self.state.index.get(&*id.value)).collect();
        for number in (0..self.state.entries.len()).filter(|number| !kept.contains(number)) {
            if let Some(entry) = &mut self.state.entries[number] {
                self.dropped.extend(entry.config.take().map(|config| Box::new(config) as _));
                self.handle(number, KeyInput::Declare(false));
            }
        }
        for (id, config) in keys {
            let number = self.state.find_or_insert(id);
            let old = std::mem::replace(&mut self.state.entry(number).config, config.clone());
            if !self.state.machine.is_declared(number) {
                self.handle(number, KeyInput::Declare(true));
            } else if old
                .as_ref()
                .zip(config.as_ref())
                .is_some_and(|(old, new)| !Arc::ptr_eq(old, new))
            {
                self.dropped.push(Box::new(old));
                self.handle(number, KeyInput::Rebuild);
            }
        }
    }
}

fn error_of(refusal: KeyRefusal<SharedFailure>) -> KeyError {
    match refusal {
        KeyRefusal::Failed(failure) => KeyError::Failed(failure.get().clone()),
        KeyRefusal::Full => KeyError::Full,
        KeyRefusal::Closed => KeyError::Closed,
        KeyRefusal::ShuttingDown => KeyError::ShuttingDown,
    }
}
