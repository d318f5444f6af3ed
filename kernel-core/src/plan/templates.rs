//! Takes the subsystems of each key out of the kernel's plan, into a plan of their own.

use super::PlanNode;
use super::candidates::address;
use super::order::renumber;

/// Leaves in `nodes` what exists once, and returns the nodes of each key set with that set's index.
///
/// Up to here a set depends on its members, which has put it after all that they use. From here it
/// has their edges to the rest of the kernel, and they keep only those among themselves.
pub(super) fn split(
    nodes: &mut Vec<PlanNode>,
    set_of: impl Fn(usize) -> usize,
) -> Vec<(usize, Vec<PlanNode>)> {
    let sets: Vec<_> =
        (0..nodes.len()).filter(|&index| nodes[index].descriptor.is_key_set).collect();
    if sets.is_empty() {
        return Vec::new();
    }
    let homes: Vec<_> = nodes
        .iter()
        .map(|node| node.descriptor.per.map(|set| set_of(address(set.get()))))
        .collect();
    let positions = |home: Option<usize>| {
        let mut next = 0..;
        let position = |&other: &Option<usize>| if other == home { next.next() } else { None };
        homes
            .iter()
            .map(position)
            .map(|position| position.unwrap_or(usize::MAX))
            .collect::<Vec<_>>()
    };
    let global = positions(None);
    let mut templates = Vec::new();
    for set in sets {
        let (home, own) =
            (Some(address(nodes[set].descriptor)), positions(Some(address(nodes[set].descriptor))));
        let mut members: Vec<_> = nodes
            .iter()
            .zip(&homes)
            .filter(|&(_, &it)| it == home)
            .map(|(node, _)| node.clone())
            .collect();
        for member in &mut members {
            nodes[set].depends_on.extend(&member.depends_on);
            nodes[set].wants.extend(&member.wants);
            renumber(member, &own);
        }
        templates.push((global[set], members));
    }
    nodes.retain(|node| node.descriptor.per.is_none());
    nodes.iter_mut().for_each(|node| renumber(node, &global));
    templates
}
