//! Which nodes are in the plan.

use std::collections::{BTreeMap, VecDeque};

use super::candidates::{Candidate, Candidates};
use super::error::{PlanError, Problem};
use super::view::{LeftOut, Why};
use crate::{Descriptor, Kind, When};

/// What the builder was told to include, leave out and supply.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// With none: everything registered that is not `on_demand`.
    pub roots: Vec<Target>,
    /// Optional subsystems to leave out, with what `depends_on` them.
    pub without: Vec<Target>,
    /// Nodes whose values come from outside. They are in the plan even if nothing needs them.
    pub replaced: Vec<&'static Descriptor>,
    /// Names of subsystems that must be linked in, planned or not.
    pub expected: Vec<String>,
    /// Subsystems to treat as registered and not `on_demand`.
    pub added: Vec<&'static Descriptor>,
    /// What the caller reads itself: roots whatever else is selected, and mandatory.
    pub needed: Vec<&'static Descriptor>,
    /// What the caller uses when it is there: roots too, and no more mandatory than they were.
    pub wanted: Vec<&'static Descriptor>,
    /// Whether the plan serves a job: nothing is a root by default, and it may be empty.
    pub for_job: bool,
    /// Whether a root that is given by name is mandatory, even if it is `optional`.
    pub named_are_mandatory: bool,
}

/// A node, by type or by name.
#[derive(Clone, Debug)]
pub enum Target {
    /// This very node.
    Node(&'static Descriptor),
    /// The subsystem called `name` or `module::name`, in any letter case.
    Named(String),
}

pub(super) struct Chosen {
    pub included: Vec<bool>,
    pub left_out: Vec<LeftOut>,
    /// The roots that were selected, as opposed to planned by default.
    pub selected: Vec<&'static Descriptor>,
    /// Mandatory in this plan, with all that they depend on.
    pub required: Vec<&'static Descriptor>,
    /// Included configs that only subsystems in `without`, or superseded ones, depend on.
    pub spare: Vec<&'static Descriptor>,
}

/// Tests the condition of each role that the selection leads to, and marks those that are off.
///
/// What only an absent role leads to is never tested, so its config is not demanded.
pub(super) fn decide_roles(
    graph: &mut Candidates,
    selection: &Selection,
    holds: &mut dyn FnMut(When) -> bool,
) -> Result<(), PlanError> {
    let condition = |node: &Candidate| node.descriptor.when.filter(|_| !node.replaced);
    if graph.nodes.iter().all(|node| condition(node).is_none()) {
        return Ok(());
    }
    let without = listed_in_without(graph, selection);
    let mut decided = BTreeMap::new();
    closure(graph, &Roots::new(graph, selection)?.all(), |index| {
        without.contains(&index)
            || condition(&graph.nodes[index])
                .is_some_and(|when| !*decided.entry(index).or_insert_with(|| holds(when)))
    });
    for (index, on) in decided {
        graph.nodes[index].role_is_on = Some(on);
    }
    Ok(())
}

/// A name that is unknown is skipped here, and reported by [`choose`].
pub(super) fn listed_in_without(graph: &Candidates, selection: &Selection) -> Vec<usize> {
    selection.without.iter().flat_map(|target| resolve(graph, target, |_| true)).collect()
}

/// What the roots lead to, never passing through an absent role or one of `without`.
pub(super) fn reached(
    graph: &Candidates,
    selection: &Selection,
    without: &[usize],
) -> Result<Vec<bool>, PlanError> {
    let is_gone = |index: usize| without.contains(&index) || graph.nodes[index].is_absent();
    Ok(closure(graph, &Roots::new(graph, selection)?.all(), is_gone))
}

pub(super) fn choose(graph: &Candidates, selection: &Selection) -> Result<Chosen, PlanError> {
    for name in &selection.expected {
        if matching(graph, name).is_empty() {
            let nearest = nearest(graph, name);
            return Err(Problem::NotLinked { name: name.clone(), nearest }.into());
        }
    }
    let roots = Roots::new(graph, selection)?;
    let included = closure(graph, &roots.all(), |_| false);
    if !included.contains(&true) && !selection.for_job {
        let registered = graph.subsystems().next().is_some();
        return Err(
            if registered { Problem::AllOnDemand } else { Problem::NothingRegistered }.into()
        );
    }

    let descriptor = |&index: &usize| graph.nodes[index].descriptor;
    let named = selection.roots.iter().zip(&roots.selected);
    let named = named.filter(|(target, _)| matches!(target, Target::Named(_)));
    let named = named.filter(|_| selection.named_are_mandatory).map(|(_, root)| descriptor(root));
    let mut chosen = Chosen {
        included,
        left_out: Vec::new(),
        selected: roots.selected.iter().map(descriptor).collect(),
        required: named.chain(selection.needed.iter().copied()).collect(),
        spare: Vec::new(),
    };
    let may_be_gone = |node: &Candidate| node.is_absent() || node.superseded;
    if !selection.without.is_empty() || graph.nodes.iter().any(may_be_gone) {
        leave_out(graph, selection, roots, &mut chosen)?;
    }
    Ok(chosen)
}

/// Takes out absent roles, what `without` lists, and what only those need.
fn leave_out(
    graph: &Candidates,
    selection: &Selection,
    mut roots: Roots,
    chosen: &mut Chosen,
) -> Result<(), PlanError> {
    let blame = exclusions(graph, &selection.without, &chosen.included)?;
    let (mut absent, mut unwanted) = (Vec::new(), Vec::new());
    for (index, descriptor) in graph.subsystems() {
        let name = descriptor.name;
        if let Some(config) = graph.nodes[index].switched_off_by() {
            absent.push(index);
            chosen.left_out.push(LeftOut { name, why: Why::SwitchedOff(config) });
        } else if let Some(origin) = blame[index].filter(|_| chosen.included[index]) {
            unwanted.push(index);
            let other = graph.nodes[origin].descriptor.name;
            let why = if origin == index { Why::Requested } else { Why::DependsOn(other) };
            chosen.left_out.push(LeftOut { name, why });
        } else if graph.nodes[index].superseded && !chosen.included[index] {
            unwanted.push(index);
            unwanted.extend(descriptor.when.map(|when| graph.index_of(when.config.get())));
        }
    }

    // Being registered is not enough to keep a config whose users are gone.
    let is_config = |index: usize| graph.nodes[index].descriptor.kind == Kind::Config;
    let [of_absent, of_unwanted] = [&absent, &unwanted].map(|gone| closure(graph, gone, |_| false));
    let orphaned =
        |index: &mut usize| is_config(*index) && (of_absent[*index] || of_unwanted[*index]);
    let orphans: Vec<usize> = roots.by_default.extract_if(.., orphaned).collect();
    let is_gone = |index: usize| blame[index].is_some() || graph.nodes[index].is_absent();
    chosen.included = closure(graph, &roots.all(), is_gone);
    // Any code may read a config, so `without` only stops demanding it.
    for index in orphans.into_iter().filter(|&index| !of_absent[index]) {
        if !std::mem::replace(&mut chosen.included[index], true) {
            chosen.spare.push(graph.nodes[index].descriptor);
        }
    }

    let present = graph.subsystems().filter(|&(index, _)| chosen.included[index]);
    let edges = present.flat_map(|(index, dependent)| {
        graph.nodes[index].depends_on.iter().map(move |&to| (Some(dependent.name), to))
    });
    let needed = selection.needed.iter().map(|node| (None, graph.index_of(node)));
    for (dependent, to) in edges.chain(needed) {
        let role = graph.nodes[to].descriptor.name;
        if let Some(config) = graph.nodes[to].switched_off_by() {
            return Err(Problem::NeedsAbsent { dependent, role, config }.into());
        }
    }
    let idle = !graph.subsystems().any(|(index, _)| chosen.included[index]);
    if selection.for_job {
        Ok(())
    } else if idle && !absent.is_empty() {
        let name = |&index: &usize| graph.nodes[index].descriptor.name;
        Err(Problem::AllAbsent { roles: absent.iter().map(name).collect() }.into())
    } else if !chosen.included.contains(&true) {
        Err(Problem::AllLeftOut.into())
    } else {
        Ok(())
    }
}

struct Roots {
    /// As in `Selection::roots`.
    selected: Vec<usize>,
    by_default: Vec<usize>,
    /// Supplied, read by the caller, or tested for a role.
    always: Vec<usize>,
}

impl Roots {
    fn new(graph: &Candidates, selection: &Selection) -> Result<Self, PlanError> {
        let selected = selection.roots.iter().map(|target| resolve(graph, target, |_| true));
        let own = selection.needed.iter().chain(&selection.wanted);
        let mut roots = Self {
            selected: selected.collect::<Result<_, _>>()?,
            by_default: Vec::new(),
            always: own.map(|node| graph.index_of(node)).collect(),
        };
        let whole = selection.roots.is_empty() && !selection.for_job;
        for (index, node) in graph.nodes.iter().enumerate() {
            // An input that nobody needs does not have to be supplied.
            let by_default = node.registered
                && !node.on_demand
                && node.descriptor.kind != Kind::Input
                && node.set.is_none();
            if node.replaced {
                roots.always.push(index);
            } else if by_default && whole {
                roots.by_default.push(index);
            }
            let tested = node.role_is_on.and(node.descriptor.when);
            roots.always.extend(tested.map(|when| graph.index_of(when.config.get())));
        }
        Ok(roots)
    }

    fn all(&self) -> Vec<usize> {
        [&self.selected[..], &self.by_default, &self.always].concat()
    }
}

/// The roots and all that they pull in, never passing through an excluded node.
fn closure(
    graph: &Candidates,
    roots: &[usize],
    mut excluded: impl FnMut(usize) -> bool,
) -> Vec<bool> {
    let mut included = vec![false; graph.nodes.len()];
    let mut pending = roots.to_vec();
    while let Some(index) = pending.pop() {
        if included[index] || excluded(index) {
            continue;
        }
        included[index] = true;
        let node = &graph.nodes[index];
        pending.extend(node.depends_on.iter().chain(&node.wants).chain(&node.set));
        pending.extend(graph.contributors_to(index).filter(|&other| !graph.nodes[other].on_demand));
    }
    included
}

/// For each node that `without` takes out, the listed subsystem that it goes with.
fn exclusions(
    graph: &Candidates,
    without: &[Target],
    included: &[bool],
) -> Result<Vec<Option<usize>>, PlanError> {
    let mut listed = Vec::new();
    for target in without {
        listed.push(resolve(graph, target, |index| included[index])?);
    }
    listed.retain(|&index| !graph.nodes[index].is_absent());
    listed.sort_unstable();

    let mut dependents = vec![Vec::new(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        node.depends_on.iter().for_each(|&dependency| dependents[dependency].push(index));
    }
    let mut blame = vec![None; graph.nodes.len()];
    listed.iter().for_each(|&index| blame[index] = Some(index));
    let mut pending = VecDeque::from(listed);
    while let Some(index) = pending.pop_front() {
        let descriptor = graph.nodes[index].descriptor;
        if !descriptor.optional {
            return Err(Problem::NotOptional { name: descriptor.name }.into());
        }
        for &dependent in &dependents[index] {
            if included[dependent] && blame[dependent].is_none() {
                blame[dependent] = blame[index];
                pending.push_back(dependent);
            }
        }
    }
    Ok(blame)
}

/// Among namesakes, one that is `preferred` wins, and then one in the same letter case.
fn resolve(
    graph: &Candidates,
    target: &Target,
    preferred: impl Fn(usize) -> bool,
) -> Result<usize, PlanError> {
    let name = match target {
        Target::Node(descriptor) => return Ok(graph.index_of(descriptor)),
        Target::Named(name) => name,
    };
    let rank = |index: usize| (preferred(index), graph.nodes[index].descriptor.name == name);
    let mut found = matching(graph, name);
    let best = found.iter().map(|&index| rank(index)).max();
    found.retain(|&index| Some(rank(index)) == best);
    match found[..] {
        [only] => Ok(only),
        [] => Err(Problem::Unknown {
            name: name.clone(),
            nearest: nearest(graph, name),
            known: graph.subsystems().map(|(_, descriptor)| descriptor.name).collect(),
        }
        .into()),
        _ => Err(Problem::Ambiguous {
            name: name.clone(),
            candidates: found.iter().map(|&index| path(graph.nodes[index].descriptor)).collect(),
        }
        .into()),
    }
}

fn path(descriptor: &Descriptor) -> String {
    format!("{}::{}", descriptor.module, descriptor.name)
}

fn is_named(descriptor: &Descriptor, name: &str) -> bool {
    let name = name.to_lowercase();
    descriptor.name.to_lowercase() == name
        || (name.contains("::") && path(descriptor).to_lowercase() == name)
}

fn matching(graph: &Candidates, name: &str) -> Vec<usize> {
    graph.subsystems().filter(|(_, node)| is_named(node, name)).map(|(index, _)| index).collect()
}

/// The most similar name, if it is close enough to be a typo.
fn nearest(graph: &Candidates, name: &str) -> Option<&'static str> {
    crate::nearest(name, graph.subsystems().map(|(_, descriptor)| descriptor.name))
}
