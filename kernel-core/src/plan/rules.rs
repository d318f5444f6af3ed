//! The wiring rules that only the whole program can be held to.

use std::collections::HashMap;

use super::PlanNode;
use super::candidates::Candidates;
use super::error::{Indirect, MissingInput, Problem, Through};
use crate::{Descriptor, Edge, Kind};

pub(super) fn check_collectors(graph: &Candidates, members: &[usize]) -> Result<(), Problem> {
    let mut collectors = HashMap::new();
    for &index in members {
        for group in &graph.nodes[index].collects {
            let first = *collectors.entry((group.id)()).or_insert(index);
            if first != index {
                let [first, second] = [first, index].map(|i| graph.nodes[i].descriptor.name);
                return Err(Problem::TwoCollectors { group: group.name, first, second });
            }
        }
    }
    Ok(())
}

pub(super) fn check_inputs(nodes: &[PlanNode]) -> Result<(), Problem> {
    let mut missing = Vec::new();
    for (index, input) in nodes.iter().enumerate() {
        if input.descriptor.kind == Kind::Input && !input.replaced && input.descriptor.per.is_none()
        {
            let users = nodes.iter().filter(|node| node.after().any(|other| other == index));
            let needed_by = users.map(|node| node.descriptor.name).collect();
            missing.push(MissingInput { name: input.descriptor.name, needed_by });
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Problem::MissingInputs(missing)) }
}

/// The compiler has checked the edges that name a subsystem, but not those that a group or an
/// interface makes.
pub(super) fn check_edges(nodes: &[PlanNode]) -> Result<(), Problem> {
    let restarts = which_restart(nodes);
    for (index, node) in nodes.iter().enumerate() {
        let from = node.descriptor;
        let collects_live =
            from.parameters.iter().any(|edge| matches!(edge, Edge::CollectsLive(_)));
        for other in node.after() {
            let (to, edge) = (nodes[other].descriptor, || indirect(nodes, index, other));
            if to.kind == Kind::Subsystem && to.phase > from.phase {
                let (from, to) = ((from.name, from.phase), (to.name, to.phase));
                return Err(Problem::LaterPhase { from, to, edge: edge() });
            }
            let has = |edges: &[usize]| nodes[other].runs() && edges.binary_search(&other).is_ok();
            if restarts[other]
                && !from.may_be_rebuilt()
                && from.per.is_none()
                && (has(&node.depends_on) || (has(&node.collects_from) && !collects_live))
                && let Some(edge) = edge()
            {
                return Err(Problem::WouldOutlive { edge, constructed: from.constructed });
            }
            if to.optional
                && !from.optional
                && has(&node.depends_on)
                && let Some(edge) = interface_between(from.dependencies(), from, to)
            {
                return Err(Problem::MandatoryOnOptional(edge));
            }
        }
    }
    Ok(())
}

/// Which nodes can really restart: by their own rule, or because they follow one that can.
fn which_restart(nodes: &[PlanNode]) -> Vec<bool> {
    let mut restarts: Vec<_> =
        nodes.iter().map(|node| node.runs() && node.descriptor.restart).collect();
    // Only groups lead from one follower to another, so this takes few passes.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.descriptor.follows) {
            let mut used = node.depends_on.iter().chain(&node.collects_from);
            if !restarts[index] && used.any(|&other| restarts[other]) {
                (restarts[index], changed) = (true, true);
            }
        }
    }
    restarts
}

/// The group or interface that makes `later` wait for `earlier`, if one does.
pub(super) fn indirect(nodes: &[PlanNode], later: usize, earlier: usize) -> Option<Indirect> {
    let (from, to) = (nodes[later].descriptor, nodes[earlier].descriptor);
    let collects = nodes[later].collects_from.binary_search(&earlier).is_ok();
    let group = from.collected().find(|group| to.contributed().any(|g| (g.id)() == (group.id)()));
    match group.filter(|_| collects) {
        Some(group) => {
            Some(Indirect { from: from.name, through: Through::Group(group.name), to: to.name })
        }
        None => interface_between(from.dependencies().chain(from.wanted()), from, to),
    }
}

fn interface_between(
    mut targets: impl Iterator<Item = &'static Descriptor>,
    from: &Descriptor,
    to: &Descriptor,
) -> Option<Indirect> {
    let interface = targets.find(|&target| {
        to.implements.iter().any(|entry| std::ptr::eq(entry.interface.get(), target))
    })?;
    Some(Indirect { from: from.name, through: Through::Interface(interface.name), to: to.name })
}
