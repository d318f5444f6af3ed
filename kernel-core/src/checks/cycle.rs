//! Finds dependency cycles at compile time, and has exactly one edge report each tangle.
//!
//! Every cycle has a member with the smallest number, and an edge leads down to it. So only edges
//! that lead down are examined, and only the nodes above their target are searched. Where
//! dependencies are declared all before or all after their dependents, that is no search at all.

use super::message::Message;
use super::same;
use crate::Descriptor;

/// Subsystems of one crate past this many are left to the plan, which finds cycles too.
const LIMIT: usize = 8192;

type Node = &'static Descriptor;

/// The error to report if the edge from `node` down to `first` is the one chosen to report a cycle.
pub(super) const fn closed_by(node: Node, first: Node) -> Option<Message> {
    let near = node.site.krate == first.site.krate && node.phase as u8 == first.phase as u8;
    if !near || node.site.number >= LIMIT || !leads_up(first) {
        return None;
    }
    let mut above = Search::EMPTY;
    above.run(first, first.site.number);
    match above.last {
        Some(last) if same(last, node) && is_smallest_of_its_tangle(first) => {
            Some(describe(&above, first, last))
        }
        _ => None,
    }
}

/// Spares most edges the cost of setting up a search.
const fn leads_up(node: Node) -> bool {
    let (mut edges, mut more) = (node.depends_on, node.wants);
    loop {
        match (edges, more) {
            ([edge, rest @ ..], _) => {
                if edge.get().site.number >= node.site.number {
                    return true;
                }
                edges = rest;
            }
            ([], []) => return false,
            ([], _) => (edges, more) = (more, &[]),
        }
    }
}

/// A breadth-first search within one crate and phase. An edge that leaves either is in no cycle, or
/// in one that already has an error.
struct Search {
    found: [Option<Node>; LIMIT],
    len: usize,
    /// By number: the node through which each was found.
    parents: [Option<Node>; LIMIT],
    /// The nearest node with an edge back to the start.
    last: Option<Node>,
}

impl Search {
    const EMPTY: Self = Self { found: [None; LIMIT], len: 0, parents: [None; LIMIT], last: None };

    /// Visits what `start` reaches through numbers of `floor` or more. Written without helper
    /// calls, which are what the evaluator is slowest at.
    #[expect(clippy::redundant_pattern_matching, reason = "`is_some` is a call")]
    const fn run(&mut self, start: Node, floor: usize) {
        self.found[0] = Some(start);
        self.len = 1;
        let mut next = 0;
        while let Some(node) = self.found[next] {
            next += 1;
            let (mut edges, mut more) = (node.depends_on, node.wants);
            loop {
                let [edge, rest @ ..] = edges else {
                    let [_, ..] = more else { break };
                    (edges, more) = (more, edges);
                    continue;
                };
                edges = rest;
                let target = edge.get();
                let number = target.site.number;
                if number < floor
                    || number >= LIMIT
                    || matches!(self.parents[number], Some(_))
                    || target.site.krate != start.site.krate
                    || target.phase as u8 != start.phase as u8
                {
                    continue;
                }
                self.parents[number] = Some(node);
                if number == start.site.number {
                    self.last = Some(node);
                } else {
                    self.found[self.len] = Some(target);
                    self.len += 1;
                }
            }
        }
    }
}

/// One wrong edge can close many cycles. Of all the nodes in them, only the smallest reports.
const fn is_smallest_of_its_tangle(first: Node) -> bool {
    let mut all = Search::EMPTY;
    all.run(first, 1);
    let mut leads_back = [false; LIMIT];
    leads_back[first.site.number] = true;
    let mut grew = true;
    while grew {
        grew = false;
        let mut index = all.len;
        while index > 0 {
            index -= 1;
            if let Some(node) = all.found[index]
                && !leads_back[node.site.number]
                && has_edge_into(node, &leads_back)
            {
                if node.site.number < first.site.number {
                    return false;
                }
                leads_back[node.site.number] = true;
                grew = true;
            }
        }
    }
    true
}

const fn has_edge_into(node: Node, set: &[bool; LIMIT]) -> bool {
    let required = node.depends_on.len();
    let mut index = 0;
    while index < required + node.wants.len() {
        let edge =
            if index < required { node.depends_on[index] } else { node.wants[index - required] };
        let site = edge.get().site;
        if site.krate == node.site.krate && site.number < LIMIT && set[site.number] {
            return true;
        }
        index += 1;
    }
    false
}

const fn describe(search: &Search, first: Node, last: Node) -> Message {
    let mut backwards = [""; LIMIT];
    let mut len = 0;
    let mut node = last;
    while let (true, Some(parent)) =
        (node.site.number != first.site.number, search.parents[node.site.number])
    {
        backwards[len] = node.name;
        len += 1;
        node = parent;
    }
    let help = if len == 0 {
        "\nhelp: a subsystem cannot start after itself; remove this entry"
    } else {
        "\nhelp: remove one of these edges, or move what they share into a subsystem of its own"
    };
    let mut message = Message::of(&["dependency cycle: ", first.name]);
    while len > 0 {
        len -= 1;
        message.push(&[" -> ", backwards[len]]);
    }
    message.push(&[" -> ", first.name, help]);
    message
}
