//! What a plan changes in a descriptor: a name that is not its own, and the phase of a key set.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, PoisonError};

use super::candidates::{Candidates, address};
use super::error::Problem;
use crate::Descriptor;

/// Puts its module's path before the name of each included subsystem that has a namesake.
pub(super) fn qualify(graph: &mut Candidates, included: &[bool]) -> Result<(), Problem> {
    let planned: Vec<_> = graph.subsystems().filter(|&(index, _)| included[index]).collect();
    let namesakes = planned.chunk_by(|(_, a), (_, b)| a.name == b.name);
    let mut paths = HashSet::new();
    for &(index, node) in namesakes.filter(|all| all.len() > 1).flatten() {
        if !paths.insert((node.module, node.name)) {
            return Err(Problem::SameName { name: node.name, module: node.module });
        }
        graph.nodes[index].descriptor = qualified(node);
    }
    Ok(())
}

/// Moves the set of a key to the last phase, if one of the key's subsystems is there.
pub(super) fn postpone_sets(graph: &mut Candidates) {
    for index in 0..graph.nodes.len() {
        let node = &graph.nodes[index];
        if let Some(set) =
            node.set.filter(|&set| node.descriptor.phase > graph.nodes[set].descriptor.phase)
        {
            let (phase, original) = (node.descriptor.phase, graph.nodes[set].descriptor);
            graph.nodes[set].descriptor = copy(original, |copy| copy.phase = phase, "phase");
        }
    }
}

fn qualified(node: &'static Descriptor) -> &'static Descriptor {
    copy(node, |copy| copy.name = format!("{}::{}", node.module, node.name).leak(), "name")
}

/// Events and reports borrow descriptors for `'static`, so a copy is leaked, once in a process for
/// each `field` that is changed.
fn copy(
    node: &'static Descriptor,
    change: impl FnOnce(&mut Descriptor),
    field: &'static str,
) -> &'static Descriptor {
    static COPIES: Mutex<BTreeMap<(usize, &str), &'static Descriptor>> =
        Mutex::new(BTreeMap::new());
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    copies.entry((address(node), field)).or_insert_with(|| {
        let copy = Box::leak(Box::new(node.clone()));
        change(copy);
        copy
    })
}
