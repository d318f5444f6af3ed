//! One subsystem's untyped view of its kernel.

use std::any::{Any, TypeId, type_name};
use std::sync::{Arc, Mutex};

use kernel_core::{Descriptor, PlanNode};

use crate::boot::lock;
use crate::boot::state::epoch::{Access, Contribution, Epoch};
use crate::boot::state::graph::Graph;
use crate::boot::state::key::KeyOf;
use crate::boot::state::unit::Unit;
use crate::context::{LiveSlot, Pins, Value};
use crate::event::EventKind;

pub(crate) struct HookEnv {
    pub(crate) graph: Arc<Graph>,
    pub(crate) index: usize,
    pub(crate) epoch: Arc<Epoch>,
    /// What has been lent to the hook.
    pins: Pins,
}

// Every `async` hook holds a `HookEnv`. Without these impls rustc walks all the types of the kernel
// for each one, in every user's build, to see that its future is `Send`.
// SAFETY: each field is `Send` and `Sync`, as the function below has rustc prove.
unsafe impl Send for HookEnv {}
// SAFETY: as above.
unsafe impl Sync for HookEnv {}

const _: fn(HookEnv) -> Box<dyn Send + Sync> =
    |HookEnv { graph, index, epoch, pins }| Box::new((graph, index, epoch, pins));

/// A clone may outlive the hook, so it keeps nothing that was lent alive.
impl Clone for HookEnv {
    fn clone(&self) -> Self {
        Self::new(self.graph.clone(), self.index, self.epoch.clone())
    }
}

impl HookEnv {
    pub(crate) fn new(graph: Arc<Graph>, index: usize, epoch: Arc<Epoch>) -> Self {
        Self { graph, index, epoch, pins: Pins::default() }
    }

    pub(crate) fn unit(&self) -> &Unit {
        self.graph.unit(self.index)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.unit().descriptor.name
    }

    /// Tells of this epoch's checks and tasks. Health is up to date when this returns.
    pub(crate) fn emit(&self, kind: EventKind) {
        match &self.graph.key {
            Some(key) => self.note_for_key(key, &kind),
            None => {
                self.graph.handle.update_health(|it| it.note(self.index, self.epoch.number, &kind))
            }
        }
        self.graph.emit(kind);
    }

    fn note_for_key(&self, key: &KeyOf, event: &EventKind) {
        let (kind, name, problem) = match event {
            EventKind::TaskChanged { task, problem, .. } => ("task", task, problem),
            EventKind::CheckChanged { check, problem, .. } => ("check", check, problem),
            _ => return,
        };
        if let Some(keys) = key.kernel.key_set(key.set) {
            keys.set_problem(
                key,
                format!("{kind} `{name}` in `{}`", self.name()),
                problem.as_deref(),
            );
        }
    }

    /// The index and the descriptor of what stands for `node`: itself, or its implementer. In a
    /// key's graph, the indices of the kernel's nodes follow its own.
    pub(crate) fn find(&self, node: &Descriptor) -> Option<(usize, &'static Descriptor)> {
        let find = |graph: &Graph, first: usize| {
            let index = graph.plan.index_of(node)?;
            Some((first + index, graph.plan.nodes()[index].descriptor))
        };
        let outside = || find(&self.graph.key.as_ref()?.kernel, self.graph.plan.nodes().len());
        find(&self.graph, 0).or_else(outside)
    }

    /// The graph that has the node at such an index, and its index there.
    fn locate(&self, index: usize) -> (&Graph, usize) {
        match index.checked_sub(self.graph.plan.nodes().len()) {
            Some(index) => (self.graph.kernel(), index),
            None => (&self.graph, index),
        }
    }

    /// The context of type `context` at the end of one of its `edges`, or of its key set's.
    pub(crate) fn follow(
        &self,
        edges: fn(&PlanNode) -> &[usize],
        context: TypeId,
    ) -> Option<&(dyn Any + Send + Sync)> {
        let find = |graph: &Graph, from: usize| {
            let nodes = graph.plan.nodes();
            edges(&nodes[from])
                .iter()
                .copied()
                .find(|&to| (nodes[to].descriptor.context)() == context)
        };
        let outside = || {
            let key = self.graph.key.as_ref()?;
            Some(self.graph.plan.nodes().len() + find(&key.kernel, key.set)?)
        };
        self.context_at(find(&self.graph, self.index).or_else(outside)?)
    }

    /// Lends the context at a plan index, unless it is absent or was removed.
    pub(crate) fn context_at(&self, index: usize) -> Option<&(dyn Any + Send + Sync)> {
        self.pinned_at(index).map(|value| &**value)
    }

    /// Once this has given a value, it gives the same one for as long as `self` lives.
    pub(crate) fn pinned_at(&self, index: usize) -> Option<&Value> {
        self.pins.get_or_load(index, || self.shared_at(index).ok_or(())).ok()
    }

    pub(crate) fn shared_at(&self, index: usize) -> Option<Value> {
        let (graph, index) = self.locate(index);
        graph.slots.get(index)
    }

    pub(crate) fn live_at(&self, index: usize) -> LiveSlot {
        let (graph, index) = self.locate(index);
        graph.slots.live(index)
    }

    /// Hands the kernel what a constructor built, unless it has given up on that constructor.
    pub(crate) fn install(&self, value: Value) -> bool {
        let mut held = lock(&self.epoch.held);
        let awaited = held.access <= Access::Withdrawn;
        if awaited {
            self.graph.slots.fill(self.index, value);
            held.constructed = true;
        }
        awaited
    }

    pub(crate) fn contribute<T: Send + 'static>(&self, value: T) {
        let cell = Arc::new(Mutex::new(Some(value)));
        let contribution = Contribution { cell, type_name: type_name::<T>(), collected: false };
        lock(&self.epoch.held).contributions.push(contribution);
    }

    /// Takes every `T` from the contributors that started, in plan order.
    pub(crate) fn collect<T: Send + 'static>(&self) -> Vec<T> {
        self.cells::<T>(false).iter().filter_map(|cell| lock(cell).take()).collect()
    }

    /// Like [`collect`](Self::collect), but leaves the values for the collector's next epoch.
    pub(crate) fn collect_clones<T: Clone + Send + 'static>(&self) -> Vec<T> {
        self.cells::<T>(true).iter().filter_map(|cell| lock(cell).clone()).collect()
    }

    fn cells<T: Send + 'static>(&self, keep: bool) -> Vec<Arc<Mutex<Option<T>>>> {
        let contributors = &self.graph.plan.nodes()[self.index].collects_from;
        let lives = contributors.iter().filter_map(|&index| self.graph.try_unit(index));
        let started = lives.map(Unit::epoch).filter(|epoch| epoch.access() == Access::Offered);
        started.flat_map(|epoch| epoch.cells(keep)).collect()
    }
}
