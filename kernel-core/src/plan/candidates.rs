//! Every node that the catalogue or the selection leads to, numbered by name.

use std::any::TypeId;
use std::collections::{HashMap, HashSet};

use super::{Selection, Target};
use crate::{Descriptor, Group, Implements, Kind};

pub(super) fn address(descriptor: &Descriptor) -> usize {
    std::ptr::from_ref(descriptor).addr()
}

pub(super) struct Candidates {
    /// Sorted by name, so that neither a plan nor an error depends on link order.
    pub nodes: Vec<Candidate>,
    by_address: HashMap<usize, usize>,
    contributors: HashMap<TypeId, Vec<usize>>,
    /// By the address of the interface.
    implementers: HashMap<usize, Vec<usize>>,
}

pub(super) struct Candidate {
    /// What types and edges refer to.
    pub declared: &'static Descriptor,
    /// The same, or a copy with a qualified name.
    pub descriptor: &'static Descriptor,
    pub registered: bool,
    pub on_demand: bool,
    pub replaced: bool,
    /// Every interface that it implements is supplied from outside.
    pub superseded: bool,
    /// The answer of its `when`, if it has one and the selection leads to it.
    pub role_is_on: Option<bool>,
    pub depends_on: Vec<usize>,
    pub wants: Vec<usize>,
    pub collects: Vec<Group>,
    /// The set of its key, which is planned whenever it is.
    pub set: Option<usize>,
}

impl Candidate {
    pub fn is_absent(&self) -> bool {
        self.role_is_on == Some(false)
    }

    pub fn is_open_interface(&self) -> bool {
        self.descriptor.interface && !self.replaced
    }

    /// If it is absent, the name of the config that says so.
    pub fn switched_off_by(&self) -> Option<&'static str> {
        self.descriptor.when.filter(|_| self.is_absent()).map(|when| when.config.get().name)
    }
}

impl Candidates {
    pub fn new(catalogue: &[&'static Descriptor], selection: &Selection) -> Self {
        let all = reachable(catalogue, selection);
        let by_address: HashMap<_, _> =
            all.iter().enumerate().map(|(index, node)| (address(node), index)).collect();
        let registered: HashSet<_> = catalogue.iter().map(|node| address(node)).collect();
        let added: HashSet<_> = selection.added.iter().map(|node| address(node)).collect();
        let supplied: HashSet<_> = selection.replaced.iter().map(|node| address(node)).collect();

        let mut contributors: HashMap<_, Vec<_>> = HashMap::new();
        let mut implementers: HashMap<_, Vec<_>> = HashMap::new();
        let index_of = |target| by_address[&address(target)];
        let mut nodes = Vec::with_capacity(all.len());
        for (index, descriptor) in all.into_iter().enumerate() {
            let replaced = supplied.contains(&address(descriptor));
            // What never runs needs nothing and gives nothing.
            let runs = descriptor.kind == Kind::Subsystem && !replaced;
            let edges = if runs { descriptor } else { &Descriptor::BLANK };
            for group in edges.contributed() {
                contributors.entry((group.id)()).or_default().push(index);
            }
            let interface = |entry: &Implements| address(entry.interface.get());
            for entry in descriptor.implements {
                implementers.entry(interface(entry)).or_default().push(index);
            }
            let superseded = !descriptor.implements.is_empty()
                && descriptor.implements.iter().all(|entry| supplied.contains(&interface(entry)));
            let added = added.contains(&address(descriptor));
            nodes.push(Candidate {
                declared: descriptor,
                descriptor,
                registered: added || registered.contains(&address(descriptor)),
                on_demand: (descriptor.on_demand || superseded) && !added,
                replaced,
                superseded,
                role_is_on: None,
                depends_on: edges.dependencies().map(index_of).collect(),
                wants: edges.wanted().map(index_of).collect(),
                collects: edges.collected().collect(),
                set: descriptor.per.map(|set| index_of(set.get())),
            });
        }
        for member in 0..nodes.len() {
            if let Some(set) = nodes[member].set {
                nodes[set].depends_on.push(member);
            }
        }
        let mut graph = Self { nodes, by_address, contributors, implementers };
        for interface in graph.open_interfaces().collect::<Vec<_>>() {
            graph.nodes[interface].wants = graph.implementers(interface).collect();
        }
        graph
    }

    /// The interfaces that were not supplied from outside.
    pub fn open_interfaces(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.nodes.len()).filter(|&index| self.nodes[index].is_open_interface())
    }

    pub fn implementers(&self, interface: usize) -> impl Iterator<Item = usize> + '_ {
        let found = self.implementers.get(&address(self.nodes[interface].descriptor));
        found.into_iter().flatten().copied()
    }

    /// The implementer of an interface that is bound to one. Any other node stands for itself.
    pub fn provider(&self, index: usize) -> usize {
        match self.nodes[index].depends_on[..] {
            [implementer] if self.nodes[index].is_open_interface() => implementer,
            _ => index,
        }
    }

    /// The number of a node that the catalogue or the selection mentions.
    pub fn index_of(&self, descriptor: &Descriptor) -> usize {
        self.index_at(address(descriptor))
    }

    pub fn index_at(&self, declared_address: usize) -> usize {
        self.by_address[&declared_address]
    }

    /// The other subsystems that contribute to a group which `collector` collects.
    pub fn contributors_to(&self, collector: usize) -> impl Iterator<Item = usize> + '_ {
        let groups = self.nodes[collector].collects.iter();
        let members = groups.filter_map(|group| self.contributors.get(&(group.id)()));
        members.flatten().copied().filter(move |&member| member != collector)
    }

    pub fn subsystems(&self) -> impl Iterator<Item = (usize, &'static Descriptor)> + '_ {
        let all = self.nodes.iter().map(|node| node.descriptor).enumerate();
        all.filter(|(_, descriptor)| descriptor.kind == Kind::Subsystem)
    }
}

/// Follows edges rather than trusting the catalogue, from which a linker may drop entries.
fn reachable(catalogue: &[&'static Descriptor], selection: &Selection) -> Vec<&'static Descriptor> {
    let targets = selection.roots.iter().chain(&selection.without);
    let mut pending: Vec<_> = targets
        .filter_map(|target| match target {
            Target::Node(descriptor) => Some(*descriptor),
            Target::Named(_) => None,
        })
        .chain(catalogue.iter().chain(&selection.replaced).copied())
        .chain(selection.added.iter().chain(&selection.needed).chain(&selection.wanted).copied())
        .collect();
    let mut seen = HashSet::with_capacity(pending.len());
    let mut all = Vec::with_capacity(pending.len());
    while let Some(descriptor) = pending.pop() {
        if seen.insert(address(descriptor)) {
            all.push(descriptor);
            pending.extend(descriptor.dependencies().chain(descriptor.wanted()));
            pending.extend(descriptor.when.map(|when| when.config.get()));
            pending.extend(descriptor.per.map(|set| set.get()));
        }
    }
    all.sort_by_key(|descriptor| (descriptor.name, descriptor.module));
    all
}
