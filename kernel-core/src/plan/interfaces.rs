//! Binds each interface that a plan needs to the subsystem that implements it.

use super::candidates::Candidates;
use super::error::{PlanError, Problem};
use super::{Selection, select};
use crate::Descriptor;

/// Points every edge to an interface at its implementer. An interface with none, or with several,
/// keeps its edges, for [`check`] to report if it ends up in the plan.
pub(super) fn bind(graph: &mut Candidates, selection: &Selection) -> Result<(), PlanError> {
    let mut unbound: Vec<usize> = graph.open_interfaces().collect();
    if unbound.is_empty() {
        return Ok(());
    }
    // These edges were there so that the `when` of every implementer is tested.
    unbound.iter().for_each(|&interface| graph.nodes[interface].wants.clear());
    let without = select::listed_in_without(graph, selection);
    // An implementer may bring in subsystems that need more interfaces.
    loop {
        let planned = select::reached(graph, selection, &without)?;
        let needed: Vec<_> = unbound.extract_if(.., |interface| planned[*interface]).collect();
        if needed.is_empty() {
            break;
        }
        for interface in needed {
            graph.nodes[interface].depends_on = preferred(graph, interface, &planned, &without);
        }
    }
    let targets: Vec<_> = (0..graph.nodes.len()).map(|index| graph.provider(index)).collect();
    for node in &mut graph.nodes {
        node.depends_on.iter_mut().chain(&mut node.wants).for_each(|to| *to = targets[*to]);
    }
    Ok(())
}

/// The implementers that are planned anyway; failing that, those that are not `on_demand`. One in
/// `without` comes last, and takes the interface's dependents with it.
fn preferred(
    graph: &Candidates,
    interface: usize,
    planned: &[bool],
    without: &[usize],
) -> Vec<usize> {
    let rank =
        |&index: &usize| (without.contains(&index), !planned[index], graph.nodes[index].on_demand);
    let present = || graph.implementers(interface).filter(|&index| !graph.nodes[index].is_absent());
    let best = present().map(|index| rank(&index)).min();
    let mut found: Vec<_> = present().filter(|index| Some(rank(index)) == best).collect();
    if best.is_some_and(|(left_out, ..)| left_out) {
        found.truncate(1);
    }
    found
}

/// Requires one implementer of each interface that is needed, and at most one of each that is wanted.
pub(super) fn check(
    graph: &Candidates,
    selection: &Selection,
    included: &[bool],
) -> Result<(), Problem> {
    let name = |index: usize| graph.nodes[index].descriptor.name;
    for interface in graph.open_interfaces() {
        let descriptor = graph.nodes[interface].descriptor;
        let is_it = |other: &Descriptor| std::ptr::eq(descriptor, other);
        let users = || graph.subsystems().filter(|&(i, _)| included[i] && !graph.nodes[i].replaced);
        let needed_by = users().filter(|(_, user)| user.dependencies().any(is_it));
        let needed_by: Vec<_> = needed_by.map(|(_, user)| user.name).collect();
        let is_needed = !needed_by.is_empty() || selection.needed.iter().copied().any(is_it);

        let planned = graph.implementers(interface).filter(|&index| included[index]);
        let candidates: Vec<_> = planned.map(name).collect();
        if candidates.is_empty() && is_needed {
            let switched_off = graph.implementers(interface);
            let switched_off =
                switched_off.filter_map(|i| Some((name(i), graph.nodes[i].switched_off_by()?)));
            let (interface, switched_off) = (descriptor.name, switched_off.collect());
            return Err(Problem::NoImplementer { interface, needed_by, switched_off });
        }
        let mut wanted =
            users().flat_map(|(_, user)| user.wanted()).chain(selection.wanted.iter().copied());
        if candidates.len() > 1 && (is_needed || wanted.any(is_it)) {
            return Err(Problem::SeveralImplementers { interface: descriptor.name, candidates });
        }
    }
    Ok(())
}
