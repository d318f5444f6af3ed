//! The state of one kernel's subsystems, and what a failure means for it.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use kernel_core::{Descriptor, Kind, Phase, Plan, PlanNode};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Span;

use super::handle::Handle;
use super::settings::Settings;
use crate::boot::CANCEL_GRACE;
use crate::boot::lock;
use crate::boot::subsystem::lifecycle::Instance;
use crate::context::{SlotSpec, Slots, Viewer};
use crate::error::Failure;
use crate::event::EventKind;
use crate::policy::FailurePolicy;
use crate::scope::Owner;

pub(crate) struct Graph {
    pub(crate) handle: Handle,
    pub(crate) settings: Settings,
    pub(crate) plan: Arc<Plan>,
    pub(crate) slots: Arc<Slots>,
    /// By plan index. `None` for what has no hooks to run: a config, an input, a replacement.
    units: Vec<Option<Unit>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Its `start` has not succeeded yet.
    Pending,
    Started,
    /// It was removed, or its teardown has begun.
    Leaving,
}

/// One running subsystem.
pub(crate) struct Unit {
    pub(crate) descriptor: &'static Descriptor,
    pub(crate) span: Span,
    /// Above its hooks and its tasks.
    pub(crate) owner: Owner,
    /// Above its tasks, once it has any.
    pub(crate) tasks: OnceLock<Owner>,
    /// Empty while a hook has it.
    pub(crate) instance: Mutex<Option<Box<dyn Instance>>>,
    pub(crate) contributions: Mutex<Vec<Box<dyn Any + Send>>>,
    pub(crate) progress: Mutex<Progress>,
}

/// Under one lock, because a task can fail at the moment that `start` returns.
pub(crate) struct Progress {
    pub(crate) state: State,
    /// Dropping it interrupts the hook in flight.
    hook: Option<oneshot::Sender<()>>,
    /// The first tolerated failure of a task before `start` had returned.
    pub(crate) early_failure: Option<Failure>,
}

impl Unit {
    fn new(descriptor: &'static Descriptor, root: &Owner) -> Self {
        Self {
            descriptor,
            span: tracing::info_span!(target: "kernel", "subsystem", name = %descriptor.name),
            owner: root.subsystem(descriptor.name),
            tasks: OnceLock::new(),
            instance: Mutex::new(None),
            contributions: Mutex::default(),
            progress: Mutex::new(Progress {
                state: State::Pending,
                hook: None,
                early_failure: None,
            }),
        }
    }

    pub(crate) fn state(&self) -> State {
        lock(&self.progress).state
    }

    /// Marks it as leaving, and returns what it was.
    pub(crate) fn leave(&self) -> State {
        std::mem::replace(&mut lock(&self.progress).state, State::Leaving)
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
        self.tasks.get_or_init(|| self.owner.group())
    }
}

impl Graph {
    pub(crate) fn new(handle: Handle, settings: Settings, plan: Arc<Plan>) -> Arc<Self> {
        let slots = Slots::new(plan.nodes().iter().map(slot_of).collect());
        let unit_of =
            |node: &PlanNode| node.runs().then(|| Unit::new(node.descriptor, handle.root()));
        let units = plan.nodes().iter().map(unit_of).collect();
        Arc::new(Self { handle, settings, plan, slots, units })
    }

    pub(crate) fn try_unit(&self, index: usize) -> Option<&Unit> {
        self.units[index].as_ref()
    }

    pub(crate) fn unit(&self, index: usize) -> &Unit {
        self.try_unit(index).expect("only subsystems that run are scheduled")
    }

    /// The plan indices of the subsystems that run, in plan order.
    pub(crate) fn subsystems(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.units.len()).filter(|&index| self.units[index].is_some())
    }

    /// Those of them that belong to `phase`.
    pub(crate) fn members(&self, phase: Phase) -> Vec<usize> {
        self.subsystems().filter(|&index| self.unit(index).descriptor.phase == phase).collect()
    }

    /// How long to wait for what has just been cancelled. Past the end of a shutdown, all that is
    /// left shares one grace.
    pub(crate) fn grace(&self) -> Instant {
        let now = Instant::now();
        let cutoff = self.handle.is_shutting_down().then(|| self.handle.cutoff(&self.settings));
        cutoff.map_or(now, |cutoff| cutoff.min(now)) + CANCEL_GRACE
    }

    /// Whether the kernel can go on after a failure of `unit`.
    pub(crate) fn tolerates(&self, unit: &Unit) -> bool {
        self.settings.policy == FailurePolicy::Degrade && unit.descriptor.optional
    }

    pub(crate) fn task_failed(&self, index: usize, failure: Failure) {
        let unit = self.unit(index);
        // In a shutdown there is nothing left to degrade, and lost work must reach the exit code.
        let fatal = !self.tolerates(unit) || self.handle.is_shutting_down();
        self.handle.report(failure.clone(), fatal);
        if fatal {
            return;
        }
        let mut progress = lock(&unit.progress);
        match progress.state {
            State::Pending => {
                progress.early_failure.get_or_insert(failure);
                drop(progress);
                // Its `start` may be waiting for the very task that failed.
                unit.interrupt_hook();
            }
            State::Started => {
                drop(progress);
                self.handle.emit(EventKind::Degraded { failure });
            }
            State::Leaving => {}
        }
    }
}

/// Values remain only if the runtime shut down beneath the kernel. Their destructors still get
/// their contexts, and still run dependents first.
impl Drop for Graph {
    fn drop(&mut self) {
        for index in self.subsystems().rev() {
            let Some(instance) = lock(&self.unit(index).instance).take() else { continue };
            self.slots.view(Viewer::Started(index)).enter_sync(|| drop(instance));
        }
    }
}

fn slot_of(node: &PlanNode) -> SlotSpec {
    SlotSpec {
        context: (node.descriptor.context)(),
        name: node.descriptor.name,
        public: node.descriptor.kind != Kind::Subsystem,
        depends_on: node.depends_on.clone(),
        wants: node.wants.iter().chain(&node.collects_from).copied().collect(),
    }
}
