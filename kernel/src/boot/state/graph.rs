//! The subsystems of one kernel, and the time that they have.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use kernel_core::{Kind, Plan, PlanNode};
use tokio::runtime;
use tokio::time::Instant;

use super::handle::Handle;
use super::inbox::Caller;
use super::life::{Life, State};
use super::reserve::Reserve;
use super::settings::Settings;
use super::unit::{Standing, Unit};
use crate::boot::{CANCEL_GRACE, lock};
use crate::context::{Closed, SlotSpec, Slots, Viewer};
use crate::scope::Owner;
use crate::unwind::shielded;

pub(crate) struct Graph {
    pub(crate) handle: Handle,
    pub(crate) settings: Settings,
    pub(crate) plan: Arc<Plan>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) runtime: runtime::Handle,
    /// Above the teardowns that a shutdown has stopped waiting for in turn.
    pub(crate) overdue: Owner,
    /// Where in the plan values begin that may hold a subsystem in the constructor form.
    pub(crate) first_constructed: usize,
    /// The shutdown has met a leak, which holds its dependencies too.
    pub(crate) leaked: AtomicBool,
    /// How many subsystems have a life whose teardown has yet to begin.
    present: AtomicUsize,
    /// By plan index. `None` for what has no hooks to run: a config, an input, a replacement.
    units: Vec<Option<Unit>>,
}

impl Graph {
    pub(crate) fn new(handle: Handle, settings: Settings, plan: Arc<Plan>) -> Arc<Self> {
        let nodes = plan.nodes();
        let unit_of = |node: &PlanNode| node.runs().then(|| Unit::new(node, handle.root()));
        let mut units: Vec<_> = nodes.iter().map(unit_of).collect();
        for (index, node) in
            nodes.iter().enumerate().filter(|(_, node)| node.descriptor.may_be_rebuilt())
        {
            for &leader in node.depends_on.iter().chain(&node.collects_from) {
                units[leader].iter_mut().for_each(|unit| unit.followers.push(index));
            }
        }
        let graph = Arc::new(Self {
            slots: Slots::new(nodes.iter().map(slot_of).collect()),
            runtime: runtime::Handle::current(),
            overdue: handle.root().group(),
            first_constructed: nodes.iter().position(is_constructed).unwrap_or(nodes.len()),
            leaked: AtomicBool::new(false),
            present: AtomicUsize::new(units.iter().flatten().count()),
            handle,
            settings,
            plan,
            units,
        });
        let weak = Arc::downgrade(&graph);
        graph.handle.shared.inbox.identify_callers(move || weak.upgrade()?.caller());
        graph
    }

    pub(crate) fn try_unit(&self, index: usize) -> Option<&Unit> {
        self.units[index].as_ref()
    }

    pub(crate) fn unit(&self, index: usize) -> &Unit {
        self.try_unit(index).expect("only subsystems that run are scheduled")
    }

    pub(crate) fn name(&self, index: usize) -> &'static str {
        self.plan.nodes()[index].descriptor.name
    }

    /// The plan indices of the subsystems that run, in plan order.
    pub(crate) fn subsystems(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.units.len()).filter(|&index| self.units[index].is_some())
    }

    /// Splits indices that are in plan order by phase.
    pub(crate) fn by_phase<'a>(
        &self,
        members: &'a [usize],
    ) -> impl DoubleEndedIterator<Item = &'a [usize]> {
        members.chunk_by(|&a, &b| self.unit(a).descriptor.phase == self.unit(b).descriptor.phase)
    }

    /// What keeps a subsystem from being built: a dependency that is down, or a mandatory
    /// contributor that is on its way back.
    pub(crate) fn blocker(&self, index: usize) -> Option<usize> {
        let node = &self.plan.nodes()[index];
        // One that is down and not `restart` has switched itself off.
        let stays =
            |unit: &Unit| unit.standing() == Standing::Held || !unit.descriptor.may_be_rebuilt();
        let awaited =
            |&index: &usize| !self.unit(index).optional && !self.is_kept_down_by(index, stays);
        let mut contributors = self.down_among(&node.collects_from);
        self.down_among(&node.depends_on).next().or_else(|| contributors.find(awaited))
    }

    fn down_among(&self, nodes: &[usize]) -> impl Iterator<Item = usize> {
        let is_down = |&index: &usize| self.try_unit(index).is_some_and(|unit| !unit.is_serving());
        nodes.iter().copied().filter(is_down)
    }

    /// A dependency or contributor, direct or not, that has failed and has yet to be taken down.
    pub(crate) fn failed_dependency(&self, index: usize) -> Option<usize> {
        let (mut seen, mut pending) = (HashSet::new(), vec![index]);
        while let Some(next) = pending.pop() {
            let Some(unit) = self.try_unit(next).filter(|unit| unit.descriptor.may_be_rebuilt())
            else {
                continue;
            };
            if next != index && unit.state() != State::Started {
                continue;
            }
            if next != index && matches!(unit.standing(), Standing::BackingOff(_)) {
                return Some(next);
            }
            let node = &self.plan.nodes()[next];
            let leaders = node.depends_on.iter().chain(&node.collects_from).copied();
            pending.extend(leaders.filter(|&leader| seen.insert(leader)));
        }
        None
    }

    /// Whether only a request can bring it back.
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only `Web` asks"))]
    pub(crate) fn is_held(&self, index: usize) -> bool {
        self.is_kept_down_by(index, |unit| unit.standing() == Standing::Held)
    }

    /// Whether `keeps` holds of a subsystem, or of a dependency of it that is down.
    fn is_kept_down_by(&self, index: usize, keeps: impl Fn(&Unit) -> bool) -> bool {
        let (mut seen, mut pending) = (HashSet::from([index]), vec![index]);
        while let Some(index) = pending.pop() {
            if keeps(self.unit(index)) {
                return true;
            }
            let down = self.down_among(&self.plan.nodes()[index].depends_on);
            pending.extend(down.filter(|&dependency| seen.insert(dependency)));
        }
        false
    }

    /// Gives a subsystem whose last life is gone a new one.
    pub(crate) fn renew(&self, index: usize) -> Arc<Life> {
        self.present.fetch_add(1, Ordering::Relaxed);
        self.unit(index).renew(self.handle.root())
    }

    /// Marks a life as leaving, and returns what it was.
    pub(crate) fn leave(&self, index: usize, life: &Life) -> State {
        let was = std::mem::replace(&mut lock(&life.progress).state, State::Leaving);
        if life.leaving.set(()).is_ok() {
            self.present.fetch_sub(1, Ordering::Relaxed);
            self.slots.offer(index, false);
        }
        was
    }

    /// The subsystem whose code is running, if any.
    fn caller(&self) -> Option<Caller> {
        let viewer = self.slots.current_viewer()?;
        let life = self.unit(viewer.subsystem()?).life();
        // A hook's contexts may have been carried to a task that outlives the hook.
        let in_hook = !matches!(viewer, Viewer::Task(_)) && life.state() != State::Started;
        Some(if in_hook { Caller::Hook } else { Caller::Task(life) })
    }

    /// The shutdown's time at this moment. Call it only once one has been requested.
    pub(crate) fn reserve(&self) -> Reserve {
        Reserve {
            cutoff: self.handle.cutoff(&self.settings),
            now: Instant::now(),
            total: self.settings.shutdown_timeout,
            waiting: self.present.load(Ordering::Relaxed),
        }
    }

    /// How long to wait for what has just been cancelled. Past the end of a shutdown, all that is
    /// left shares one grace.
    pub(crate) fn grace(&self) -> Instant {
        let now = Instant::now();
        let cutoff = self.handle.is_shutting_down().then(|| self.handle.cutoff(&self.settings));
        cutoff.map_or(now, |cutoff| cutoff.min(now)) + CANCEL_GRACE
    }

    /// Drops, on this thread, whatever is still held for a subsystem.
    pub(crate) fn let_go(&self, index: usize) {
        let life = self.unit(index).life();
        let (instance, contributions) = (lock(&life.instance).take(), life.take_contributions());
        if instance.is_some() || !contributions.is_empty() {
            self.slots.view(Viewer::Hook(index)).enter_sync(|| drop((instance, contributions)));
        }
        if let Some(context) = self.slots.release(index, Closed::Stopped) {
            self.slots.view(Viewer::Hook(index)).enter_sync(|| drop(context));
        }
    }
}

/// Values remain only if the runtime shut down beneath the kernel. Their destructors still get
/// their contexts, and still run dependents first.
impl Drop for Graph {
    fn drop(&mut self) {
        for index in self.subsystems().rev() {
            shielded(|| self.let_go(index));
        }
    }
}

fn is_constructed(node: &PlanNode) -> bool {
    node.runs() && node.descriptor.constructed
}

fn slot_of(node: &PlanNode) -> SlotSpec {
    SlotSpec {
        context: (node.descriptor.context)(),
        name: node.descriptor.name,
        public: node.descriptor.kind != Kind::Subsystem,
        runs: node.runs(),
        // The context of one that is put off may hold a constructed value.
        reclaimed: is_constructed(node) || (node.runs() && node.deferred),
        depends_on: node.depends_on.clone(),
        wants: node.wants.iter().chain(&node.collects_from).copied().collect(),
    }
}
