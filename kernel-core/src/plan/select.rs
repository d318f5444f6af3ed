//! Which nodes are in the plan.

use std::collections::VecDeque;

use super::error::{PlanError, Problem};
use super::graph::Graph;
use super::view::LeftOut;
use crate::{Descriptor, Kind};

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
}

pub(super) fn choose(graph: &Graph, selection: &Selection) -> Result<Chosen, PlanError> {
    for name in &selection.expected {
        if matching(graph, name).is_empty() {
            let nearest = nearest(graph, name);
            return Err(Problem::NotLinked { name: name.clone(), nearest }.into());
        }
    }
    let roots = roots(graph, selection)?;
    let mut included = closure(graph, &roots, |_| false);
    if !included.contains(&true) {
        let registered = graph.subsystems().next().is_some();
        return Err(
            if registered { Problem::AllOnDemand } else { Problem::NothingRegistered }.into()
        );
    }

    let mut left_out = Vec::new();
    if !selection.without.is_empty() {
        let blame = exclusions(graph, &selection.without, &included)?;
        for (index, descriptor) in graph.subsystems().filter(|&(index, _)| included[index]) {
            if let Some(origin) = blame[index] {
                let because = (origin != index).then(|| graph.nodes[origin].descriptor.name);
                left_out.push(LeftOut { name: descriptor.name, because });
            }
        }
        included = closure(graph, &roots, |index| blame[index].is_some());
        if !included.contains(&true) {
            return Err(Problem::AllLeftOut.into());
        }
    }
    Ok(Chosen { included, left_out })
}

fn roots(graph: &Graph, selection: &Selection) -> Result<Vec<usize>, PlanError> {
    let mut roots = Vec::new();
    for target in &selection.roots {
        roots.push(resolve(graph, target, |_| true)?);
    }
    for (index, node) in graph.nodes.iter().enumerate() {
        // An input that nobody needs does not have to be supplied.
        let by_default =
            node.registered && !node.descriptor.on_demand && node.descriptor.kind != Kind::Input;
        if node.replaced || (by_default && selection.roots.is_empty()) {
            roots.push(index);
        }
    }
    Ok(roots)
}

/// The roots and all that they pull in, never passing through an excluded node.
fn closure(graph: &Graph, roots: &[usize], excluded: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut included = vec![false; graph.nodes.len()];
    let mut pending = roots.to_vec();
    while let Some(index) = pending.pop() {
        if included[index] || excluded(index) {
            continue;
        }
        included[index] = true;
        let node = &graph.nodes[index];
        pending.extend(node.depends_on.iter().chain(&node.wants));
        let contributors = graph.contributors_to(index);
        pending.extend(contributors.filter(|&other| !graph.nodes[other].descriptor.on_demand));
    }
    included
}

/// For each node that `without` takes out, the listed subsystem that it goes with.
fn exclusions(
    graph: &Graph,
    without: &[Target],
    included: &[bool],
) -> Result<Vec<Option<usize>>, PlanError> {
    let mut listed = Vec::new();
    for target in without {
        listed.push(resolve(graph, target, |index| included[index])?);
    }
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
    graph: &Graph,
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

fn matching(graph: &Graph, name: &str) -> Vec<usize> {
    let name = name.to_lowercase();
    let qualified = name.contains("::");
    let matches = |descriptor: &Descriptor| {
        descriptor.name.to_lowercase() == name
            || (qualified && path(descriptor).to_lowercase() == name)
    };
    graph.subsystems().filter(|(_, descriptor)| matches(descriptor)).map(|(i, _)| i).collect()
}

/// The most similar name, if it is close enough to be a typo.
fn nearest(graph: &Graph, name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let length = name.chars().count();
    let tolerance = length.div_ceil(3).max(1);
    let names = graph.subsystems().map(|(_, descriptor)| descriptor.name);
    names
        .filter(|known| known.chars().count().abs_diff(length) <= tolerance)
        .map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known))
        .filter(|&(distance, _)| distance <= tolerance)
        .min()
        .map(|(_, known)| known)
}
