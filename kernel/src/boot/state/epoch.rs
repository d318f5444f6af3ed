//! One epoch of a subsystem: a generation, or one attempt of its constructor. It holds what the state
//! machine cannot, which is the tasks and the value.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use kernel_core::machine::Tasks;
use tokio::sync::oneshot;

use crate::boot::lock;
use crate::context::Value;
use crate::scope::Owner;

/// A subsystem in the long form. One in the constructor form lives in its slot.
pub(crate) type Instance = Box<dyn Any + Send>;

/// What the driver has last done to an epoch, for code on other threads to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Building,
    /// Its constructor has shown its contributions to the live collectors.
    Built,
    Offered,
    Withdrawn,
    /// Its stop has begun. `held` if only a request can bring the subsystem back.
    Closed {
        held: bool,
    },
}

/// A value offered to a group.
pub(crate) struct Contribution {
    /// A `Mutex<Option<T>>`, so that a collector can clone it under no lock of the kernel's.
    pub(crate) cell: Value,
    pub(crate) type_name: &'static str,
    pub(crate) collected: bool,
}

pub(crate) struct Epoch {
    pub(crate) number: u64,
    /// Above all that it runs.
    pub(crate) owner: Owner,
    /// Above its hooks and the tasks that end before its `stop`.
    pub(crate) work: Owner,
    /// Above those tasks, once it has any.
    pub(crate) tasks: OnceLock<Owner>,
    /// Above those of them that hear no signal.
    plain: OnceLock<Owner>,
    /// Above the requests that a live collector runs for it. They end before its tasks.
    pub(crate) inbound: OnceLock<Owner>,
    /// Above the tasks that end after its `stop`, once it has any.
    pub(crate) lasting: OnceLock<Owner>,
    pub(crate) held: Mutex<Held>,
}

pub(crate) struct Held {
    pub(crate) access: Access,
    /// Its constructor has put a value in the slot, and that has yet to be stopped.
    pub(crate) constructed: bool,
    /// `None` while a hook has it.
    pub(crate) instance: Option<Instance>,
    pub(crate) contributions: Vec<Contribution>,
    pub(crate) check_names: Vec<Arc<str>>,
    /// Dropping it interrupts the hook in flight.
    hook: Option<oneshot::Sender<()>>,
}

impl Epoch {
    pub(crate) fn new(name: &'static str, number: u64, root: &Owner) -> Arc<Self> {
        let owner = root.subsystem(name);
        let held = Held {
            access: Access::Building,
            constructed: false,
            instance: None,
            contributions: Vec::new(),
            check_names: Vec::new(),
            hook: None,
        };
        Arc::new(Self {
            number,
            work: owner.group(),
            owner,
            tasks: OnceLock::new(),
            plain: OnceLock::new(),
            inbound: OnceLock::new(),
            lasting: OnceLock::new(),
            held: Mutex::new(held),
        })
    }

    pub(crate) fn access(&self) -> Access {
        lock(&self.held).access
    }

    /// Access only moves forward. Returns whether it is `access` now.
    pub(crate) fn advance(&self, access: Access) -> bool {
        let mut held = lock(&self.held);
        held.access = held.access.max(access);
        held.access == access
    }

    pub(crate) fn withdraw(&self, tasks: Tasks) {
        self.advance(Access::Withdrawn);
        if tasks == Tasks::Cancel {
            self.tasks.get().into_iter().for_each(Owner::cancel);
        }
        if tasks != Tasks::Keep {
            self.inbound().signal();
            self.plain.get().into_iter().for_each(Owner::cancel);
            self.tasks.get().into_iter().for_each(Owner::signal);
        }
    }

    /// Whether there is something to run `stop` or `discard` on.
    pub(crate) fn has_value(&self) -> bool {
        let held = lock(&self.held);
        held.constructed || held.instance.is_some()
    }

    pub(crate) fn take_instance(&self) -> Option<Instance> {
        lock(&self.held).instance.take()
    }

    /// Resolves at the next [`interrupt_hook`](Self::interrupt_hook).
    pub(crate) fn hook_interruption(&self) -> oneshot::Receiver<()> {
        let (sender, interruption) = oneshot::channel();
        let _of_the_last_hook = lock(&self.held).hook.replace(sender);
        interruption
    }

    pub(crate) fn interrupt_hook(&self) {
        let _dropped_outside_the_lock = lock(&self.held).hook.take();
    }

    pub(crate) fn tasks(&self) -> &Owner {
        self.tasks.get_or_init(|| self.work.group())
    }

    pub(crate) fn plain_tasks(&self) -> &Owner {
        self.plain.get_or_init(|| self.tasks().group())
    }

    pub(crate) fn inbound(&self) -> &Owner {
        self.inbound.get_or_init(|| self.work.group())
    }

    pub(crate) fn lasting(&self) -> &Owner {
        self.lasting.get_or_init(|| self.owner.group())
    }

    /// Its contributions of type `T`, which now count as collected. They stay listed if `keep`.
    pub(crate) fn cells<T: Send + 'static>(&self, keep: bool) -> Vec<Arc<Mutex<Option<T>>>> {
        let mut cells = Vec::new();
        lock(&self.held).contributions.retain_mut(|offered| {
            let Ok(cell) = offered.cell.clone().downcast() else { return true };
            cells.push(cell);
            offered.collected = true;
            keep
        });
        cells
    }

    pub(crate) fn take_contributions(&self) -> Vec<Contribution> {
        std::mem::take(&mut lock(&self.held).contributions)
    }
}
