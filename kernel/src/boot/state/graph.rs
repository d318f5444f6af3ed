//! The subsystems that one state machine runs, with their values and the time that they have.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use kernel_core::machine::{Edge, EdgeKind, Initialize, Input, Reserve, Shape, Spec};
use kernel_core::{FailurePolicy, Kind, Plan, PlanNode};
use tokio::runtime;
use tokio::sync::SetOnce;
use tokio::time::Instant;
use tracing::{Level, Span};

use super::epoch::Access;
use super::handle::Handle;
use super::inbox::{Inbox, Message, SharedFailure};
use super::key::{KeyOf, KeySet};
use super::settings::Settings;
use super::unit::Unit;
use crate::boot::{CANCEL_GRACE, lock, subsystem_span};
use crate::context::{Bindings, Closed, SlotSpec, Slots, Viewer};
use crate::error::{Failure, Stage};
use crate::event::EventKind;
use crate::scope::Owner;
use crate::unwind::shielded;

/// What all the graphs of one plan share.
pub(crate) struct Template {
    pub(crate) settings: Arc<Settings>,
    plan: Arc<Plan>,
    shape: Arc<Shape>,
    slots: Arc<Slots>,
}

impl Template {
    pub(crate) fn new(plan: Arc<Plan>, settings: Arc<Settings>) -> Self {
        let nodes = plan.nodes();
        let specs = nodes.iter().map(|node| spec_of(node, nodes, &settings)).collect();
        let shape = Arc::new(Shape::new(specs, settings.schedule, settings.shutdown_timeout));
        Self { slots: Slots::new(nodes.iter().map(slot_of).collect()), shape, plan, settings }
    }
}

/// The kernel's own, or that of one key.
pub(crate) struct Graph {
    pub(crate) handle: Handle,
    pub(crate) key: Option<KeyOf>,
    /// Each with its plan index.
    pub(crate) key_sets: OnceLock<Vec<(usize, Arc<dyn KeySet>)>>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) plan: Arc<Plan>,
    pub(crate) shape: Arc<Shape>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) runtime: runtime::Handle,
    pub(crate) inbox: Arc<Inbox>,
    /// Above the subsystems, and the tasks that stop them.
    pub(crate) root: Owner,
    /// Where in the plan values begin that may hold a subsystem in the constructor form.
    pub(crate) first_constructed: usize,
    /// The shutdown has met a leak, which holds its dependencies too.
    pub(crate) leaked: AtomicBool,
    /// When the shutdown must be over, and how many subsystems have yet to begin their stop. The
    /// driver copies both from the machine.
    pub(crate) cutoff: SetOnce<Instant>,
    pub(crate) present: AtomicUsize,
    /// Each is the index of a live collector, with a `Weak<dyn LiveCollector>`.
    pub(crate) live_collectors: Mutex<Vec<(usize, Box<dyn Any + Send>)>>,
    /// By plan index. `None` for what has no hooks to run: a config, an input, a replacement.
    units: Box<[Option<Unit>]>,
}

impl Graph {
    pub(crate) fn new(handle: Handle, settings: Settings, plan: Arc<Plan>) -> Arc<Self> {
        let (root, inbox) = (handle.root().clone(), handle.shared.inbox.clone());
        Self::build(handle, Template::new(plan, Arc::new(settings)), root, inbox, None)
    }

    pub(crate) fn of_key(
        template: &Template,
        key: KeyOf,
        root: Owner,
        inbox: Arc<Inbox>,
    ) -> Arc<Self> {
        let Template { settings, plan, shape, slots } = template;
        let (settings, plan, shape) = (settings.clone(), plan.clone(), shape.clone());
        let template = Template { settings, plan, shape, slots: slots.empty_copy() };
        Self::build(key.kernel.handle.clone(), template, root, inbox, Some(key))
    }

    fn build(
        handle: Handle,
        template: Template,
        root: Owner,
        inbox: Arc<Inbox>,
        key: Option<KeyOf>,
    ) -> Arc<Self> {
        let Template { settings, plan, shape, slots } = template;
        let nodes = plan.nodes();
        let unit_of = |node: &PlanNode| node.runs().then(|| Unit::new(node.descriptor, &root));
        Arc::new(Self {
            key,
            key_sets: OnceLock::new(),
            shape,
            slots,
            inbox,
            runtime: runtime::Handle::current(),
            first_constructed: nodes.iter().position(is_constructed).unwrap_or(nodes.len()),
            leaked: AtomicBool::new(false),
            cutoff: SetOnce::new(),
            present: AtomicUsize::new(0),
            live_collectors: Mutex::default(),
            units: nodes.iter().map(unit_of).collect(),
            root,
            handle,
            settings,
            plan,
        })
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

    /// The kernel's own graph.
    pub(crate) fn kernel(&self) -> &Graph {
        self.key.as_ref().map_or(self, |key| &key.kernel)
    }

    pub(crate) fn key_sets(&self) -> impl Iterator<Item = &(usize, Arc<dyn KeySet>)> {
        self.key_sets.get().into_iter().flatten()
    }

    pub(crate) fn key_set(&self, index: usize) -> Option<&Arc<dyn KeySet>> {
        self.key_sets().find(|(set, _)| *set == index).map(|(_, keys)| keys)
    }

    /// The contexts that `viewer` sees.
    pub(crate) fn view(&self, viewer: Viewer) -> Bindings {
        match &self.key {
            Some(key) => self.slots.view_within(viewer, &key.outer),
            None => self.slots.view(viewer),
        }
    }

    /// The root of a new trace, for work of the subsystem at `index`.
    pub(crate) fn span(&self, index: usize) -> Span {
        subsystem_span(self.name(index), self.key.as_ref().map(|key| &*key.text))
    }

    pub(crate) fn emit(&self, mut kind: EventKind) {
        if let EventKind::Failed { failure, .. } | EventKind::Retrying { failure, .. } = &mut kind {
            failure.key = self.key_text();
        }
        self.handle.emit_for(self.key_text(), kind);
    }

    fn key_text(&self) -> Option<Arc<str>> {
        self.key.as_ref().map(|key| key.text.clone())
    }

    /// Adds the key, if it has one, to a failure of this graph.
    pub(crate) fn own(&self, failure: Failure) -> Failure {
        Failure { key: self.key_text(), ..failure }
    }

    /// Records a failure. A `fatal` one is why this graph does not end cleanly.
    pub(crate) fn report(&self, failure: Failure, fatal: bool) {
        let Some(key) = &self.key else { return self.handle.report(failure, fatal) };
        if fatal {
            lock(&key.failures).push(self.own(failure.clone()));
        }
        self.emit(EventKind::Failed { failure, fatal: false });
    }

    /// Tells the state machine. After its end, a failure can only be logged.
    pub(crate) fn send(&self, input: Input<SharedFailure>) {
        self.inbox.send(Message::Input(input)).unwrap_or_else(|unread| self.log_unread(unread));
    }

    pub(crate) fn log_unread(&self, message: Message) {
        use kernel_core::machine::Outcome::Failed;
        if let Message::Input(
            Input::HookEnded { outcome: Failed(failure), .. } | Input::TaskFailed { failure, .. },
        ) = message
        {
            self.log_late(&failure);
        }
    }

    /// Tells of a failure that came after its code had been given up on.
    pub(crate) fn log_late(&self, failure: &SharedFailure) {
        self.handle
            .log(Level::ERROR, format!("after its deadline, {}", self.own(failure.get().clone())));
    }

    /// Whether only a request can bring back a subsystem whose stop has begun.
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only `Web` asks"))]
    pub(crate) fn is_held(&self, index: usize) -> bool {
        self.unit(index).epoch().access() == Access::Closed { held: true }
    }

    /// The shutdown's time at this moment, once one has begun.
    pub(crate) fn reserve(&self) -> Option<Reserve> {
        let own = self.cutoff.get()?.into_std();
        // A key that began to close before its set's turn must still be over within that turn.
        let kernel = self.key.as_ref().and_then(|key| key.kernel.reserve());
        Some(Reserve {
            cutoff: kernel.map_or(own, |kernel| own.min(kernel.step_end() - kernel.margin())),
            now: Instant::now().into_std(),
            total: self.settings.shutdown_timeout,
            waiting: self.present.load(Ordering::Relaxed),
        })
    }

    /// `until`, or the time that `bound` takes from the shutdown if that is earlier.
    pub(crate) fn fit(
        &self,
        until: Instant,
        bound: impl FnOnce(Reserve) -> std::time::Instant,
    ) -> Instant {
        self.reserve().map_or(until, |reserve| until.min(bound(reserve).into()))
    }

    /// How long to wait for what has just been cancelled. Past the end of a shutdown, all that is
    /// left shares one grace.
    pub(crate) fn grace(&self) -> Instant {
        self.fit(Instant::now(), |reserve| reserve.cutoff) + CANCEL_GRACE
    }

    /// Drops, on this thread, whatever is still held for a subsystem.
    pub(crate) fn let_go(&self, index: usize) {
        let epoch = self.unit(index).epoch();
        let (instance, contributions) = (epoch.take_instance(), epoch.take_contributions());
        if instance.is_some() || !contributions.is_empty() {
            self.view(Viewer::Hook(index)).enter_sync(|| drop((instance, contributions)));
        }
        if let Some(context) = self.slots.release(index, Closed::Stopped) {
            self.view(Viewer::Hook(index)).enter_sync(|| drop(context));
        }
    }
}

/// Values remain only if the runtime shut down beneath the kernel. Their destructors still get
/// their contexts, and still run dependents first.
impl Drop for Graph {
    fn drop(&mut self) {
        self.key_sets().for_each(|(_, keys)| keys.abandon());
        for index in self.shape.subsystems().rev() {
            shielded(|| self.let_go(index));
        }
    }
}

fn is_constructed(node: &PlanNode) -> bool {
    node.runs() && node.descriptor.constructed
}

fn spec_of(node: &PlanNode, nodes: &[PlanNode], settings: &Settings) -> Spec {
    let descriptor = node.descriptor;
    // A key is rebuilt whole, and never in part.
    let follows = descriptor.may_be_rebuilt() && descriptor.per.is_none();
    let collects = if follows { EdgeKind::Collects } else { EdgeKind::Wants };
    let lists = [
        (&node.depends_on, EdgeKind::Needs),
        (&node.collects_from, collects),
        (&node.wants, EdgeKind::Wants),
    ];
    let edges = lists
        .into_iter()
        .flat_map(|(list, kind)| list.iter().map(move |&index| Edge { index, kind }));
    Spec {
        name: descriptor.name,
        runs: node.runs(),
        phase: descriptor.phase,
        optional: node.optional,
        tolerated: node.optional && settings.policy == FailurePolicy::Degrade,
        follows,
        cancel_dependents: descriptor.cancel_dependents,
        initialize: match (descriptor.constructed || !node.runs(), node.deferred) {
            (true, _) => Initialize::Never,
            (false, false) => Initialize::Early,
            (false, true) => Initialize::Deferred,
        },
        init_timeout: settings.limit(descriptor, Stage::Initialize),
        start_timeout: settings.limit(descriptor, Stage::Start),
        stop_timeout: settings.limit(descriptor, Stage::Drain),
        edges: edges.filter(|edge| node.runs() && nodes[edge.index].runs()).collect(),
    }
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
