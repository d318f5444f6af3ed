//! From a catalogue and a selection to a plan, as a pure function.
//!
//! `candidates` finds every node, `interfaces` binds implementers, `select` decides which nodes are
//! in, `names` tells namesakes apart, `rules` checks the edges and `order` sorts the nodes. Nothing
//! recurses, so the depth of a graph is no limit.

mod candidates;
mod error;
mod interfaces;
mod names;
mod order;
mod rules;
mod select;
mod templates;
mod text;
mod view;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

pub use error::PlanError;
pub use select::{Selection, Target};
pub use text::OneLine;
pub use view::{LeftOut, PlannedSubsystem};

use crate::{Descriptor, Kind, When};
use candidates::{Candidates, address};

/// Which configs and subsystems a kernel has, and the order in which they start.
///
/// The order is by phase, then by dependencies, always taking the smallest ready name. So one
/// program gives one plan, however it was linked. `Display` prints it by phase and round.
#[derive(Clone)]
pub struct Plan {
    nodes: Vec<PlanNode>,
    /// Each node's round within its phase, from 1, or 0 if it never starts.
    round: Vec<usize>,
    dependents: Vec<Vec<usize>>,
    /// The plan that each key of a set runs, with the index of that set.
    templates: Vec<(usize, Arc<Plan>)>,
    by_address: HashMap<usize, usize>,
    left_out: Vec<LeftOut>,
    selected: Vec<usize>,
    known_configs: Vec<&'static Descriptor>,
    known_subsystems: Vec<&'static Descriptor>,
}

/// A node and its edges, which are indices of earlier nodes.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct PlanNode {
    pub descriptor: &'static Descriptor,
    /// Supplied from outside, so it has no edges and no hooks.
    pub replaced: bool,
    /// Whether this kernel can go on without it.
    pub optional: bool,
    /// In the long form, with its `initialize` put off until its turn to start.
    pub deferred: bool,
    pub depends_on: Vec<usize>,
    /// Only those that are in the plan.
    pub wants: Vec<usize>,
    /// The contributors to its groups, in plan order.
    pub collects_from: Vec<usize>,
}

impl PlanNode {
    /// Everything that starts before it because of an edge. A node may appear twice.
    pub fn after(&self) -> impl Iterator<Item = usize> + '_ {
        self.depends_on.iter().chain(&self.wants).chain(&self.collects_from).copied()
    }

    /// Whether it has hooks to run.
    pub fn runs(&self) -> bool {
        self.descriptor.kind == Kind::Subsystem && !self.replaced
    }
}

impl Plan {
    /// The subsystems in plan order, replaced ones included.
    pub fn subsystems(&self) -> impl DoubleEndedIterator<Item = PlannedSubsystem<'_>> {
        self.of_kind(Kind::Subsystem).map(|index| PlannedSubsystem::new(self, index))
    }

    /// The subsystem of exactly this name.
    pub fn subsystem(&self, name: &str) -> Option<PlannedSubsystem<'_>> {
        self.subsystems().find(|subsystem| subsystem.name() == name)
    }

    /// The names of the configs, sorted. Two may be equal.
    pub fn configs(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.of_kind(Kind::Config).map(|index| self.name(index))
    }

    /// The names of the inputs, sorted.
    pub fn inputs(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.of_kind(Kind::Input).map(|index| self.name(index))
    }

    /// The subsystems that `without` or their own `when` took out, sorted by name.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = usize> + '_ {
        (0..self.nodes.len()).filter(move |&index| self.nodes[index].descriptor.kind == kind)
    }

    fn name(&self, index: usize) -> &'static str {
        self.nodes[index].descriptor.name
    }
}

#[doc(hidden)]
impl Plan {
    /// Plans `selection`, with every role on. The order of `catalogue` has no effect.
    pub fn build(
        catalogue: &[&'static Descriptor],
        selection: &Selection,
    ) -> Result<Plan, PlanError> {
        Self::build_with_roles(catalogue, selection, &mut |_| true)
    }

    /// Plans `selection`, with the roles for which `holds` is true.
    pub fn build_with_roles(
        catalogue: &[&'static Descriptor],
        selection: &Selection,
        holds: &mut dyn FnMut(When) -> bool,
    ) -> Result<Plan, PlanError> {
        let mut graph = Candidates::new(catalogue, selection);
        select::decide_roles(&mut graph, selection, holds)?;
        interfaces::bind(&mut graph, selection)?;
        let chosen = select::choose(&graph, selection)?;
        names::qualify(&mut graph, &chosen.included)?;
        interfaces::check(&graph, selection, &chosen.included)?;
        names::postpone_sets(&mut graph);
        let mut nodes = order::arrange(&graph, &chosen.included)?;
        let planned = |declared| address(graph.nodes[graph.index_at(declared)].descriptor);
        let templates = templates::split(&mut nodes, planned).into_iter();

        let all = graph.nodes.iter().map(|node| node.descriptor);
        let mut plan = Plan {
            known_configs: all.filter(|descriptor| descriptor.kind == Kind::Config).collect(),
            left_out: chosen.left_out,
            known_subsystems: graph.subsystems().map(|(_, descriptor)| descriptor).collect(),
            templates: templates
                .map(|(set, nodes)| (set, Arc::new(Plan::of(nodes, &graph))))
                .collect(),
            ..Plan::of(nodes, &graph)
        };
        for interface in graph.open_interfaces() {
            let [from, to] =
                [interface, graph.provider(interface)].map(|i| graph.nodes[i].descriptor);
            let implementer = plan.index_of(to);
            plan.by_address.extend(implementer.map(|index| (address(from), index)));
        }
        plan.selected = plan.indices_of(&chosen.selected);
        plan.indices_of(&chosen.spare).into_iter().for_each(|i| plan.nodes[i].optional = true);
        plan.require(plan.indices_of(&chosen.required));
        Ok(plan)
    }

    fn of(nodes: Vec<PlanNode>, graph: &Candidates) -> Self {
        let mut dependents = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            node.depends_on.iter().for_each(|&dependency| dependents[dependency].push(index));
        }
        let mut plan = Plan {
            round: order::rounds(&nodes),
            by_address: nodes.iter().enumerate().map(|(i, n)| (address(n.descriptor), i)).collect(),
            templates: Vec::new(),
            left_out: Vec::new(),
            selected: Vec::new(),
            known_configs: Vec::new(),
            known_subsystems: Vec::new(),
            dependents,
            nodes,
        };
        for node in graph.nodes.iter().filter(|node| !std::ptr::eq(node.declared, node.descriptor))
        {
            let index = plan.index_of(node.descriptor);
            plan.by_address.extend(index.map(|index| (address(node.declared), index)));
        }
        plan
    }

    /// The plan that each key runs, if `index` is a key set. It holds the key and its subsystems.
    pub fn template(&self, index: usize) -> Option<&Arc<Plan>> {
        self.templates.iter().find(|(set, _)| *set == index).map(|(_, plan)| plan)
    }

    fn indices_of(&self, nodes: &[&'static Descriptor]) -> Vec<usize> {
        nodes.iter().filter_map(|node| self.index_of(node)).collect()
    }

    /// Makes these nodes mandatory, and so everything that they depend on.
    fn require(&mut self, mut pending: Vec<usize>) {
        while let Some(index) = pending.pop() {
            if std::mem::take(&mut self.nodes[index].optional) {
                pending.extend(&self.nodes[index].depends_on);
            }
        }
    }

    /// The roots that were selected. Empty for the default plan.
    pub fn selected(&self) -> &[usize] {
        &self.selected
    }

    /// Every subsystem that is registered or reachable, planned or not.
    pub fn known_subsystems(&self) -> &[&'static Descriptor] {
        &self.known_subsystems
    }

    /// Configs and inputs, then subsystems in plan order.
    pub fn nodes(&self) -> &[PlanNode] {
        &self.nodes
    }

    /// For an interface that a subsystem implements, the index of that subsystem.
    pub fn index_of(&self, descriptor: &Descriptor) -> Option<usize> {
        self.by_address.get(&address(descriptor)).copied()
    }

    /// What `depends_on` the node, directly or not, in plan order.
    pub fn removed_with(&self, index: usize) -> Vec<usize> {
        let mut found = BTreeSet::new();
        let mut pending = vec![index];
        while let Some(next) = pending.pop() {
            pending.extend(self.dependents[next].iter().filter(|&&other| found.insert(other)));
        }
        found.into_iter().collect()
    }

    /// Every config that is registered or reachable, planned or not.
    pub fn known_configs(&self) -> &[&'static Descriptor] {
        &self.known_configs
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.nodes.iter().map(|node| node.descriptor.name).collect();
        f.debug_struct("Plan").field("order", &names).finish_non_exhaustive()
    }
}
