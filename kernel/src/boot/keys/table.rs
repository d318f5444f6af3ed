//! The keys of one type: feeds their state machine, and carries out its effects.
//!
//! One lock guards the machine and the leases, so a key cannot gain a lease between being found idle
//! and being closed. The only code of users' that runs under it is a key's `Hash` and `Eq`.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak};

use kernel_config::internal::Entries;
use kernel_core::machine::{Input, KeyInput, KeyLimits, Keys, Tasks};
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, sleep_until};
use tracing::Span;

use super::error::KeyError;
use super::index::{Id, Index};
use super::name::KeyName;
use super::opening::{self, Held, Opened, Opening, Report, Site};
use super::state::{Attempt, Begun, Change, State};
use crate::boot::state::graph::{Graph, Template};
use crate::boot::state::handle::Handle;
use crate::boot::state::key::{KeyOf, KeySet};
use crate::boot::state::settings::after;
use crate::context::{Bindings, Value, Viewer};
use crate::error::Failure;
use crate::scope::{Owner, TaskSpec};
use crate::unwind::shielded;

pub(super) struct Table {
    this: Weak<Table>,
    kernel: Weak<Graph>,
    /// The plan index of the set.
    set: usize,
    template: Template,
    /// The index in the template of the key itself, or of its config entry.
    value_index: Option<usize>,
    /// What a test has supplied in place of some of the subsystems.
    supplied: Vec<(usize, Value)>,
    /// The keys are the entries of a config table.
    from_config: bool,
    entries: OnceLock<Entries>,
    max_open: usize,
    outer: Bindings,
    /// Not below the set's own epoch, whose next one would have to wait for a key that is stuck.
    pub(super) owner: Owner,
    state: RwLock<State>,
    timer_moved: Notify,
}

pub(super) struct TableSpec {
    pub(super) set: usize,
    pub(super) template: Template,
    pub(super) value_index: Option<usize>,
    pub(super) supplied: Vec<(usize, Value)>,
    pub(super) from_config: bool,
    pub(super) limits: KeyLimits,
    pub(super) index: Box<dyn Index>,
}

impl Table {
    pub(super) fn new(kernel: &Arc<Graph>, spec: TableSpec) -> Arc<Self> {
        let TableSpec { set, template, value_index, supplied, from_config, limits, index } = spec;
        let state = State {
            machine: Keys::new(limits, fastrand::Rng::new()),
            index,
            entries: Vec::new(),
            problems: BTreeMap::new(),
            cutoff: None,
            timer: None,
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            kernel: Arc::downgrade(kernel),
            max_open: limits.max_open,
            outer: kernel.view(Viewer::Task(set)),
            owner: kernel.root.group(),
            state: RwLock::new(state),
            timer_moved: Notify::new(),
            entries: OnceLock::new(),
            set,
            template,
            value_index,
            supplied,
            from_config,
        })
    }

    /// The table of the set at a plan index.
    pub(super) fn of(kernel: &Graph, set: usize) -> Arc<Self> {
        let set: Arc<dyn Any + Send + Sync> =
            kernel.key_set(set).expect("every set has a table").clone();
        set.downcast().expect("every set is a table")
    }

    fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Change<'_>) -> T) -> T {
        let kernel = self.kernel.upgrade();
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        let mut changing = Change {
            close_timeout: self.template.settings.shutdown_timeout,
            state: &mut state,
            dropped: Vec::new(),
            begun: Vec::new(),
        };
        let result = change(&mut changing);
        let Change { dropped, begun, .. } = changing;
        if let Some(next) =
            state.machine.next_timer().filter(|&next| state.timer.is_none_or(|at| next < at))
        {
            state.timer = Some(next);
            self.timer_moved.notify_one();
        }
        drop(state);
        dropped.into_iter().for_each(|value| _ = shielded(move || drop(value)));
        if let Some(kernel) = &kernel {
            // Health's lock comes first, as it does for a user who looks at keys in a `wait_for`.
            kernel.handle.update_health(|health| health.show_keys(self.set, self.read().health()));
            begun.into_iter().for_each(|begun| self.spawn(kernel, begun));
        }
        result
    }

    /// The common case takes only the read lock, and counts one `Arc`.
    pub(super) fn get(&self, id: &dyn Any, location: &'static Location<'static>) -> Option<Held> {
        let state = self.read();
        let entry =
            state.entries[state.index.get(id)?].as_ref().filter(|entry| entry.opened.is_some())?;
        let is_here =
            |site: &&Arc<Site>| std::ptr::eq(site.location, location) || site.location == location;
        if let Some(site) = entry.sites.iter().find(is_here) {
            return Some(Held(site.clone()));
        }
        drop(state);
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        let number = state.index.get(id)?;
        state.entry(number).lease(location)
    }

    pub(super) async fn open(
        &self,
        id: Id,
        location: &'static Location<'static>,
    ) -> Result<Held, KeyError> {
        let attempt = self.change(|change| {
            let known = change.state.index.get(&*id.value);
            if change.state.machine.has_ended() {
                return Err(KeyError::ShuttingDown);
            } else if self.from_config
                && known.is_none_or(|number| change.state.entry(number).config.is_none())
            {
                return Err(KeyError::Unknown);
            }
            let number = known.unwrap_or_else(|| change.state.find_or_insert(&id));
            let new = || Arc::new(Attempt { location, result: SetOnce::new() });
            let attempt = change.state.entry(number).attempt.get_or_insert_with(new).clone();
            change.handle(number, KeyInput::Open);
            Ok(attempt)
        })?;
        let shared = attempt.result.wait().await.clone()?;
        // Its own, so that a lease which is held too long is reported at the right place.
        let own = (attempt.location != location).then(|| self.get(&*id.value, location)).flatten();
        Ok(own.unwrap_or(shared))
    }

    /// Returns the opening to wait for, if there is one.
    pub(super) fn close(&self, id: &dyn Any) -> Option<Arc<Opening>> {
        self.change(|change| {
            let number = change.state.index.get(id)?;
            let opening = change.state.entry(number).opening.clone();
            change.handle(number, KeyInput::Close);
            opening
        })
    }

    pub(super) fn open_ids(&self) -> Vec<Value> {
        let state = self.read();
        let open = state.entries.iter().flatten().filter(|entry| entry.opened.is_some());
        open.map(|entry| entry.id.value.clone()).collect()
    }

    pub(super) fn reconcile(&self, ids: Vec<Id>) -> Result<(), KeyError> {
        if ids.len() > self.max_open {
            return Err(KeyError::Full);
        }
        let keys: Vec<_> = ids.into_iter().map(|id| (id, None)).collect();
        self.change(|change| change.declare(&keys));
        Ok(())
    }

    /// Declares these entries, and those of each reload before it returns.
    pub(super) fn follow(self: &Arc<Self>, entries: Entries, handle: &Handle) {
        self.entries.get_or_init(|| entries);
        handle.shared.after_reload.add(self, Self::declare_entries);
        self.declare_entries();
    }

    fn declare_entries(&self) {
        self.change(|change| {
            // Read under the lock, so that of two reloads the older cannot be declared last.
            let Some(entries) = self.entries.get().map(Entries::current) else { return };
            let keys: Vec<_> = (entries.iter())
                .map(|(name, config)| (Id::new(KeyName(name.clone())), Some(config.clone())))
                .collect();
            change.declare(&keys);
            change.dropped.push(Box::new((entries, keys)));
        });
    }

    pub(super) fn resume(&self) {
        self.change(|change| {
            change.state.cutoff = None;
            change.feed(Keys::resume);
        });
    }

    /// Closes every key, and returns the openings to wait for.
    pub(super) fn suspend(&self, cutoff: Instant) -> Vec<Arc<Opening>> {
        self.change(|change| {
            change.state.cutoff = Some(cutoff);
            change.feed(Keys::suspend);
            change
                .state
                .entries
                .iter()
                .flatten()
                .filter_map(|entry| entry.opening.clone())
                .collect()
        })
    }

    /// Closes idle keys and ends backoffs, for as long as it is polled.
    pub(super) async fn keep_time(&self) {
        loop {
            let next = self.change(|change| {
                change.feed(Keys::tick);
                change.state.timer = change.state.machine.next_timer();
                change.state.timer
            });
            tokio::select! {
                () = sleep_until(next.map_or_else(Instant::now, Instant::from_std)), if next.is_some() => {}
                () = self.timer_moved.notified() => {}
            }
        }
    }

    fn spawn(&self, kernel: &Arc<Graph>, Begun { number, id, value, opening }: Begun) {
        let Some(table) = self.this.upgrade() else { return };
        let root = self.owner.subsystem(format!("{} {}", kernel.name(self.set), id.text));
        let key = KeyOf {
            kernel: kernel.clone(),
            set: self.set,
            number,
            id: id.value,
            text: id.text,
            outer: self.outer.clone(),
            failures: Mutex::default(),
        };
        let spec = TaskSpec {
            name: "key".into(),
            location: Location::caller(),
            bindings: Bindings::new(),
            span: Span::none(),
        };
        let mut reporter = Reporter { table, number, opening, failure: None };
        let (owner, runtime) = (root.clone(), kernel.runtime.clone());
        let start = move |table: &Table, opening: &Opening| {
            let graph = Graph::of_key(&table.template, key, owner.group(), opening.inbox.clone());
            let own = table.value_index.map(|index| (index, value));
            for (index, value) in table.supplied.iter().cloned().chain(own) {
                graph.slots.fill(index, value);
            }
            graph
        };
        let start: Start = Box::new(start);
        let task = async move {
            let graph = start(&reporter.table, &reporter.opening);
            let end = Arc::new(OnceLock::new());
            reporter.failure = opening::run(graph, &reporter.opening, &end, &reporter).await;
            let _ = end.set(Box::new(reporter));
        };
        root.on(runtime).spawn(spec, task, drop);
    }
}

type Start = Box<dyn FnOnce(&Table, &Opening) -> Arc<Graph> + Send>;

/// Tells the table about one opening, and of its end however that comes.
struct Reporter {
    table: Arc<Table>,
    number: usize,
    opening: Arc<Opening>,
    failure: Option<Failure>,
}

impl Report for Reporter {
    fn opened(&self, opened: Opened) {
        let opened = Arc::new(opened);
        self.table.change(|change| {
            if !self.opening.closing.initialized() {
                change.state.entry(self.number).opened = Some(opened.clone());
                change.handle(self.number, KeyInput::Opened);
            }
        });
    }

    fn closing(&self, failure: Option<Failure>) -> Vec<Arc<Site>> {
        self.table.change(|change| {
            if !self.opening.closing.initialized() {
                change.handle(
                    self.number,
                    failure.map_or(KeyInput::Close, |it| KeyInput::Failed(it.into())),
                );
            }
            std::mem::take(&mut change.state.entry(self.number).sites)
        })
    }

    fn stuck(&self, failure: Failure) {
        self.table.change(|change| change.handle(self.number, KeyInput::Stuck(failure.into())));
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.table.change(|change| {
            if !self.opening.closing.initialized() {
                // Its task was dropped, so the runtime or the kernel has ended.
                change.feed(Keys::end);
                change.feed(Keys::suspend);
            }
            let entry = change.state.entry(self.number);
            change.dropped.push(Box::new((entry.opening.take(), std::mem::take(&mut entry.sites))));
            change.handle(self.number, KeyInput::Closed);
        });
        let _ = self.opening.closed.set(self.failure.take());
    }
}

impl KeySet for Table {
    fn cut_off(&self, tasks: Tasks) {
        if tasks != Tasks::Keep {
            let cutoff = after(Instant::now(), self.template.settings.shutdown_timeout);
            self.suspend(cutoff).iter().for_each(|opening| opening.send(Input::CutOff(tasks)));
        }
    }

    fn end(&self) {
        self.change(|change| change.feed(Keys::end));
    }

    fn abandon(&self) {
        self.end();
        self.suspend(Instant::now());
    }

    fn set_problem(&self, key: &KeyOf, source: String, problem: Option<&str>) {
        self.change(|Change { state, .. }| {
            // A task of an earlier opening, or of another key that had this number, has no say.
            let entry = state.entries.get(key.number).and_then(Option::as_ref);
            let opening = entry
                .filter(|it| Arc::ptr_eq(&it.id.value, &key.id))
                .and_then(|it| it.opening.as_ref());
            if opening.is_none_or(|opening| opening.closing.initialized()) {
                return;
            }
            let problems = state.problems.entry(key.number).or_default();
            problems.retain(|(other, _)| *other != source);
            problems.extend(problem.map(|problem| (source, problem.to_owned())));
            if problems.is_empty() {
                state.problems.remove(&key.number);
            }
        });
    }
}
