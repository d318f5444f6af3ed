//! Finds, at compile time, an interface that nothing in a list of subsystems implements.

use super::message::Message;
use crate::{Descriptor, NodeRef};

/// The most nodes that one list may lead to.
const LIMIT: usize = 4096;

type Node = &'static Descriptor;

/// Fails the build unless each interface that `roots` need, directly or not, is in `supplied` or
/// is implemented by something that they lead to.
///
/// # Panics
/// If one is not.
#[track_caller]
pub const fn verify(roots: &[NodeRef], supplied: &[NodeRef]) {
    let (mut reached, mut implemented) = (Set::EMPTY, Set::EMPTY);
    reached.extend(roots);
    implemented.extend(supplied);
    let mut next = 0;
    while let Some(node) = reached.get(next) {
        let mut index = 0;
        while let Some(edge) = node.edge(index) {
            if let Some(target) = edge.target() {
                reached.insert(target);
            }
            index += 1;
        }
        let mut implements = node.implements;
        while let [entry, rest @ ..] = implements {
            implemented.insert(entry.interface.get());
            implements = rest;
        }
        next += 1;
    }

    next = 0;
    while let Some(node) = reached.get(next) {
        // What a declaration with an error of its own implements is not known.
        if node.name.is_empty() {
            return;
        }
        next += 1;
    }
    next = 0;
    while let Some(node) = reached.get(next) {
        let mut index = 0;
        while let Some(edge) = node.edge(index) {
            if let crate::Edge::DependsOn(target) = edge
                && target.get().interface
                && !implemented.contains(target.get())
            {
                unimplemented(node, target.get()).fail();
            }
            index += 1;
        }
        next += 1;
    }
}

#[rustfmt::skip]
const fn unimplemented(node: Node, interface: Node) -> Message {
    Message::of(&[
        "`", node.name, "` needs `", interface.name, "`, and nothing listed here implements it",
        "\nhelp: add a subsystem with `implements = [", interface.name, "]` to the list",
    ])
}

/// A hash set that keeps the order of insertion.
struct Set {
    members: [Option<Node>; LIMIT],
    len: usize,
    /// Never more than half full, so every probe ends.
    table: [Option<Node>; 2 * LIMIT],
}

impl Set {
    const EMPTY: Self = Self { members: [None; LIMIT], len: 0, table: [None; 2 * LIMIT] };

    const fn get(&self, index: usize) -> Option<Node> {
        if index < self.len { self.members[index] } else { None }
    }

    /// Where `node` is in the table, or where it would go.
    const fn place(&self, node: Node) -> usize {
        let mut place = node.site.name as usize % self.table.len();
        while let Some(other) = self.table[place]
            && !super::same(other, node)
        {
            place = (place + 1) % self.table.len();
        }
        place
    }

    const fn contains(&self, node: Node) -> bool {
        self.table[self.place(node)].is_some()
    }

    const fn insert(&mut self, node: Node) {
        let place = self.place(node);
        if self.table[place].is_none() {
            assert!(self.len < LIMIT, "`verify!` follows at most 4096 nodes");
            self.table[place] = Some(node);
            self.members[self.len] = Some(node);
            self.len += 1;
        }
    }

    const fn extend(&mut self, mut nodes: &[NodeRef]) {
        while let [node, rest @ ..] = nodes {
            self.insert(node.get());
            nodes = rest;
        }
    }
}
