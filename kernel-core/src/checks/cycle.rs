//! Finds dependency cycles at compile time, and has one node report those that overlap.
//!
//! Searching from every node would take quadratic time in a slow interpreter. So a node searches
//! only if its edges are not the ones that the macro cleared by name. Every cycle has such a node,
//! because either a name in it is an alias, or the macro saw the cycle at its last member.

use super::message::Message;
use super::same;
use crate::Descriptor;
use crate::search::Adjacency;

/// Subsystems of one crate past this many are left to the plan, which finds cycles too.
const LIMIT: usize = 8192;
/// So are the edges past this many.
const EDGE_LIMIT: usize = 4 * LIMIT;

type Node = &'static Descriptor;

/// If `node` is the one to report a cycle: its successor in that cycle.
pub(super) const fn successor(node: Node) -> Option<Node> {
    if node.site.number >= LIMIT || is_cleared(node) { None } else { search_from(node) }
}

// Apart from `successor`, so that a cleared node does not pay for the arrays.
const fn search_from(node: Node) -> Option<Node> {
    let (mut reached, mut scratch) = (Reached::EMPTY, [0; 2 * LIMIT]);
    reached.load(node);
    let graph = reached.adjacency();
    let successor = match graph.shortest_path(0, 0, &mut scratch) {
        [] => return None,
        [member] | [_, member, ..] => reached.nodes[*member],
    };
    // One wrong edge can close many cycles. Of their members that search, the first reports.
    let mut index = 1;
    while index < reached.len {
        let other = reached.nodes[index];
        if other.site.number < node.site.number
            && !is_cleared(other)
            && !graph.shortest_path(index, 0, &mut scratch).is_empty()
        {
            return None;
        }
        index += 1;
    }
    Some(successor)
}

/// The error for a shortest cycle through `node`, spelled from the member declared first.
pub(super) const fn describe(node: Node) -> Message {
    let (mut reached, mut scratch) = (Reached::EMPTY, [0; 2 * LIMIT]);
    reached.load(node);
    let cycle = reached.adjacency().shortest_path(0, 0, &mut scratch);
    let (mut first, mut step) = (0, 1);
    while step < cycle.len() {
        if reached.nodes[cycle[step]].site.number < reached.nodes[cycle[first]].site.number {
            first = step;
        }
        step += 1;
    }
    let mut message = Message::of(&["dependency cycle: ", reached.nodes[cycle[first]].name]);
    step = 1;
    while step <= cycle.len() {
        message.push(&[" -> ", reached.nodes[cycle[(first + step) % cycle.len()]].name]);
        step += 1;
    }
    message.push(if cycle.len() == 1 {
        &["\nhelp: a subsystem cannot start after itself; remove this entry"]
    } else {
        &["\nhelp: remove one of these edges, or move what they share into a subsystem of its own"]
    });
    message
}

/// Whether its edges lead to the very names that the macro found to close no cycle.
const fn is_cleared(node: Node) -> bool {
    let (mut index, mut names) = (0, 0);
    while let Some(edge) = node.edge(index) {
        if let Some(target) = edge.target() {
            names += target.site.name as u64;
        }
        index += 1;
    }
    names == node.site.cleared
}

/// An edge that leaves its crate or phase is in no cycle, or in one that already has an error.
const fn is_near(node: Node, target: Node) -> bool {
    target.site.number != 0
        && target.site.number < LIMIT
        && target.site.krate == node.site.krate
        && target.phase as u8 == node.phase as u8
}

/// All that one node reaches, in the form that the search takes. That node comes first.
struct Reached {
    nodes: [Node; LIMIT],
    len: usize,
    starts: [usize; LIMIT + 1],
    targets: [usize; EDGE_LIMIT],
}

impl Reached {
    const EMPTY: Self = Self {
        nodes: [&Descriptor::BLANK; LIMIT],
        len: 0,
        starts: [0; LIMIT + 1],
        targets: [0; EDGE_LIMIT],
    };

    const fn load(&mut self, start: Node) {
        // By site number. Zero is both the start's place and "not reached yet".
        let mut places = [0; LIMIT];
        (self.nodes[0], self.len) = (start, 1);
        let (mut next, mut edges) = (0, 0);
        while next < self.len {
            let (node, mut index) = (self.nodes[next], 0);
            while let (Some(edge), true) = (node.edge(index), edges < EDGE_LIMIT) {
                index += 1;
                let Some(target) = edge.target() else { continue };
                let (number, is_start) =
                    (target.site.number, target.site.number == start.site.number);
                // Numbers repeat if the macro lost its count, and that must not fake a cycle.
                if !is_near(node, target) || (is_start && !same(target, start)) {
                    continue;
                }
                if !is_start && places[number] == 0 {
                    (places[number], self.nodes[self.len]) = (self.len, target);
                    self.len += 1;
                }
                self.targets[edges] = places[number];
                edges += 1;
            }
            next += 1;
            self.starts[next] = edges;
        }
    }

    const fn adjacency(&self) -> Adjacency<'_> {
        Adjacency { starts: self.starts.split_at(self.len + 1).0, targets: &self.targets }
    }
}
