//! Gives each subsystem of a plan a name of its own.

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

/// A copy of `node` under its full path. Events and reports borrow names for `'static`, so the copy
/// is leaked, once in a process.
fn qualified(node: &'static Descriptor) -> &'static Descriptor {
    static COPIES: Mutex<BTreeMap<usize, &'static Descriptor>> = Mutex::new(BTreeMap::new());
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    copies.entry(address(node)).or_insert_with(|| {
        let name = format!("{}::{}", node.module, node.name).leak();
        Box::leak(Box::new(Descriptor { name, ..node.clone() }))
    })
}
