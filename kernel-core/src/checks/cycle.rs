//! Finds dependency cycles at compile time, and has one node report each group of cycles.
//!
//! Searching from every node would take quadratic time in a slow interpreter. So a node searches
//! only if its edges are not the ones that the macro cleared by name. Every cycle has such a node,
//! because either a name in it is an alias, or the macro saw the cycle at its last member.

use super::message::Message;
use super::same;
use crate::Descriptor;

/// Subsystems of one crate past this many are left to the plan, which finds cycles too.
const LIMIT: usize = 8192;

type Node = &'static Descriptor;

/// If `node` is the one to report a cycle: its successor in that cycle.
pub(super) const fn successor(node: Node) -> Option<Node> {
    if node.site.number >= LIMIT || is_cleared(node) {
        return None;
    }
    let search = Search::from(node);
    let Some(mut member) = search.parents[node.site.number] else { return None };
    if !same(search.back_at, node) || !search.starts_at_first_searcher() {
        return None;
    }
    while let Some(parent) = search.parents[member.site.number]
        && parent.site.number != node.site.number
    {
        member = parent;
    }
    Some(member)
}

/// The error for a shortest cycle through `node`, spelled from the member declared first.
pub(super) const fn describe(node: Node) -> Message {
    let search = Search::from(node);
    let mut backwards = [node; LIMIT];
    let (mut len, mut first) = (1, 0);
    while let Some(parent) = search.parents[backwards[len - 1].site.number]
        && parent.site.number != node.site.number
    {
        backwards[len] = parent;
        if parent.site.number < backwards[first].site.number {
            first = len;
        }
        len += 1;
    }
    let mut message = Message::of(&["dependency cycle: ", backwards[first].name]);
    let mut step = 1;
    while step <= len {
        message.push(&[" -> ", backwards[(first + len - step) % len].name]);
        step += 1;
    }
    message.push(if len == 1 {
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

/// A breadth-first search of all that one node reaches.
struct Search {
    start: Node,
    found: [Option<Node>; LIMIT],
    len: usize,
    /// By number: the node through which each was found. The start has one only in a cycle.
    parents: [Option<Node>; LIMIT],
    /// What was found under the start's number.
    back_at: Node,
}

impl Search {
    const fn from(start: Node) -> Self {
        let (found, parents) = ([None; LIMIT], [None; LIMIT]);
        let mut search = Self { start, found, len: 1, parents, back_at: start };
        search.found[0] = Some(start);
        let mut next = 0;
        while let Some(node) = search.found[next] {
            let mut index = 0;
            while let Some(edge) = node.edge(index) {
                if let Some(target) = edge.target()
                    && is_near(node, target)
                    && search.parents[target.site.number].is_none()
                {
                    search.parents[target.site.number] = Some(node);
                    if target.site.number == start.site.number {
                        search.back_at = target;
                    } else {
                        search.found[search.len] = Some(target);
                        search.len += 1;
                    }
                }
                index += 1;
            }
            next += 1;
        }
        search
    }

    /// One wrong edge can close many cycles. Of their members that search, the first reports.
    const fn starts_at_first_searcher(&self) -> bool {
        let mut leads_back = [false; LIMIT];
        leads_back[self.start.site.number] = true;
        let mut grew = true;
        while grew {
            grew = false;
            let mut index = self.len;
            while index > 0 {
                index -= 1;
                if let Some(node) = self.found[index]
                    && !leads_back[node.site.number]
                    && has_edge_into(node, &leads_back)
                {
                    if node.site.number < self.start.site.number && !is_cleared(node) {
                        return false;
                    }
                    leads_back[node.site.number] = true;
                    grew = true;
                }
            }
        }
        true
    }
}

const fn has_edge_into(node: Node, set: &[bool; LIMIT]) -> bool {
    let mut index = 0;
    while let Some(edge) = node.edge(index) {
        if let Some(target) = edge.target()
            && is_near(node, target)
            && set[target.site.number]
        {
            return true;
        }
        index += 1;
    }
    false
}
