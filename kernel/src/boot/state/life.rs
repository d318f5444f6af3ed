//! One generation of a subsystem, or one attempt of its constructor: its tasks and its value.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{SetOnce, oneshot};

use crate::boot::lock;
use crate::context::Value;
use crate::error::Failure;
use crate::scope::Owner;

/// A subsystem in the long form. One in the constructor form lives in its slot.
pub(crate) type Instance = Box<dyn Any + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Its `start` has not succeeded yet.
    Pending,
    Started,
    /// Its teardown is under way.
    Leaving,
    /// Its teardown is over. Code that does not yield may still be running.
    Gone,
}

/// A value offered to a group.
pub(crate) struct Contribution {
    /// A `Mutex<Option<T>>`, so that a collector can clone it under no lock of the kernel's.
    pub(crate) cell: Value,
    pub(crate) type_name: &'static str,
    pub(crate) collected: bool,
}

pub(crate) struct Life {
    /// Above all that it runs.
    pub(crate) owner: Owner,
    /// Above its hooks and the tasks that end before its `stop`.
    pub(crate) work: Owner,
    /// Above those tasks, once it has any.
    pub(crate) tasks: OnceLock<Owner>,
    /// Above the requests that a live collector runs for it. They end before its tasks.
    pub(crate) inbound: OnceLock<Owner>,
    /// Above the tasks that end after its `stop`, once it has any.
    pub(crate) lasting: OnceLock<Owner>,
    /// Empty while a hook has it.
    pub(crate) instance: Mutex<Option<Instance>>,
    pub(crate) contributions: Mutex<Vec<Contribution>>,
    pub(crate) check_names: Mutex<Vec<Arc<str>>>,
    pub(crate) progress: Mutex<Progress>,
    pub(crate) leaving: SetOnce<()>,
}

/// Under one lock, because a task can fail at the moment that `start` returns.
pub(crate) struct Progress {
    pub(crate) state: State,
    /// Its constructor has put a value in the slot, and that has yet to be stopped.
    pub(crate) constructed: bool,
    /// Its `start` has failed, so what its tasks do no longer counts.
    pub(crate) abandoned: bool,
    /// The first failure of a task before `start` had returned, unless that was fatal.
    pub(crate) early_failure: Option<Failure>,
    /// The first failure of a task while it was being stopped for a rebuild or a hold.
    pub(crate) late_failure: Option<Failure>,
    /// Dropping it interrupts the hook in flight.
    hook: Option<oneshot::Sender<()>>,
}

impl Life {
    pub(crate) fn new(name: &'static str, root: &Owner) -> Arc<Self> {
        let owner = root.subsystem(name);
        let progress = Progress {
            state: State::Pending,
            constructed: false,
            abandoned: false,
            early_failure: None,
            late_failure: None,
            hook: None,
        };
        Arc::new(Self {
            work: owner.group(),
            owner,
            tasks: OnceLock::new(),
            inbound: OnceLock::new(),
            lasting: OnceLock::new(),
            instance: Mutex::new(None),
            contributions: Mutex::default(),
            check_names: Mutex::default(),
            progress: Mutex::new(progress),
            leaving: SetOnce::new(),
        })
    }

    pub(crate) fn state(&self) -> State {
        lock(&self.progress).state
    }

    /// Whether the kernel has no reason to cancel its tasks.
    pub(crate) fn is_wanted(&self) -> bool {
        self.is_present() && !lock(&self.progress).abandoned
    }

    /// Whether its teardown has yet to begin.
    pub(crate) fn is_present(&self) -> bool {
        matches!(self.state(), State::Pending | State::Started)
    }

    /// Whether there is something to run `stop` or `discard` on.
    pub(crate) fn has_value(&self) -> bool {
        lock(&self.progress).constructed || lock(&self.instance).is_some()
    }

    /// Resolves at the next [`interrupt_hook`](Self::interrupt_hook).
    pub(crate) fn hook_interruption(&self) -> oneshot::Receiver<()> {
        let (sender, interruption) = oneshot::channel();
        let _of_the_last_hook = lock(&self.progress).hook.replace(sender);
        interruption
    }

    pub(crate) fn interrupt_hook(&self) {
        let _dropped_outside_the_lock = lock(&self.progress).hook.take();
    }

    pub(crate) fn tasks(&self) -> &Owner {
        self.tasks.get_or_init(|| self.work.group())
    }

    pub(crate) fn lasting(&self) -> &Owner {
        self.lasting.get_or_init(|| self.owner.group())
    }

    /// Its contributions of type `T`, which now count as collected. They stay listed if `keep`.
    pub(crate) fn cells<T: Send + 'static>(&self, keep: bool) -> Vec<Arc<Mutex<Option<T>>>> {
        let mut cells = Vec::new();
        lock(&self.contributions).retain_mut(|offered| {
            let Ok(cell) = offered.cell.clone().downcast() else { return true };
            cells.push(cell);
            offered.collected = true;
            keep
        });
        cells
    }

    pub(crate) fn take_contributions(&self) -> Vec<Contribution> {
        std::mem::take(&mut *lock(&self.contributions))
    }
}
