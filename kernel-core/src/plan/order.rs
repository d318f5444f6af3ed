//! Puts the chosen nodes in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;

use super::PlanNode;
use super::candidates::Candidates;
use super::error::{PlanError, Problem};
use super::rules::{check_collectors, check_edges, check_inputs, indirect};
use crate::{Descriptor, Kind, Phase, shortest_cycle};

/// The included nodes in plan order.
pub(super) fn arrange(graph: &Candidates, included: &[bool]) -> Result<Vec<PlanNode>, PlanError> {
    let is_member = |&index: &usize| included[index] && !graph.nodes[index].is_open_interface();
    let members: Vec<usize> = (0..included.len()).filter(is_member).collect();
    check_collectors(graph, &members)?;

    let mut position = vec![usize::MAX; included.len()];
    members.iter().enumerate().for_each(|(new, &old)| position[old] = new);
    let by_name = members.iter().map(|&index| {
        let node = &graph.nodes[index];
        let mut node = PlanNode {
            descriptor: node.descriptor,
            replaced: node.replaced,
            optional: node.descriptor.optional,
            deferred: false,
            depends_on: node.depends_on.clone(),
            wants: node.wants.clone(),
            collects_from: graph.contributors_to(index).collect(),
        };
        renumber(&mut node, &position);
        node
    });
    let by_name: Vec<PlanNode> = by_name.collect();
    check_inputs(&by_name)?;
    check_edges(&by_name)?;

    let position = sort(&by_name)?;
    let mut nodes: Vec<_> = position.iter().copied().zip(by_name).collect();
    nodes.sort_unstable_by_key(|&(position, _)| position);
    nodes.iter_mut().for_each(|(_, node)| renumber(node, &position));
    let mut nodes: Vec<_> = nodes.into_iter().map(|(_, node)| node).collect();
    defer(&mut nodes);
    Ok(nodes)
}

/// A constructed value exists only once it has started, so what needs one cannot initialize sooner.
fn defer(nodes: &mut [PlanNode]) {
    for index in 0..nodes.len() {
        let late = |node: &PlanNode| node.deferred || (node.runs() && node.descriptor.constructed);
        let waits = nodes[index].depends_on.iter().any(|&dependency| late(&nodes[dependency]));
        nodes[index].deferred = waits && !nodes[index].descriptor.constructed;
    }
}

/// Each node's round within its phase, from 1, or 0 if it never starts.
pub(super) fn rounds(nodes: &[PlanNode]) -> Vec<usize> {
    let (mut rounds, mut alone) = (vec![0; nodes.len()], 0);
    for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.runs()) {
        let phase = node.descriptor.phase;
        rounds[index] = if phase == Phase::Foundation {
            alone += 1;
            alone
        } else {
            let before = node.after().filter(|&other| nodes[other].descriptor.phase == phase);
            before.map(|other| rounds[other]).max().unwrap_or(0) + 1
        };
    }
    rounds
}

/// Drops the edges to nodes that have no position.
pub(super) fn renumber(node: &mut PlanNode, position: &[usize]) {
    for edges in [&mut node.depends_on, &mut node.wants, &mut node.collects_from] {
        edges.iter_mut().for_each(|edge| *edge = position[*edge]);
        edges.retain(|&edge| edge != usize::MAX);
        edges.sort_unstable();
        edges.dedup();
    }
}

/// Each node's position in the plan. `nodes` is sorted by name, so an index stands for one.
fn sort(nodes: &[PlanNode]) -> Result<Vec<usize>, PlanError> {
    let key = |index: usize| {
        let Descriptor { kind, phase, .. } = *nodes[index].descriptor;
        Reverse(((kind == Kind::Subsystem).then_some(phase), index))
    };
    let mut waiting: Vec<usize> = nodes.iter().map(|node| node.after().count()).collect();
    let mut followers = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.after().for_each(|earlier| followers[earlier].push(index));
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&i| waiting[i] == 0).map(key).collect();
    let mut position = vec![0; nodes.len()];
    let mut placed = 0;
    while let Some(Reverse((_, index))) = ready.pop() {
        position[index] = placed;
        placed += 1;
        for &follower in &followers[index] {
            waiting[follower] -= 1;
            if waiting[follower] == 0 {
                ready.push(key(follower));
            }
        }
    }
    if placed < nodes.len() { Err(cycle(nodes, &waiting).into()) } else { Ok(position) }
}

/// Every unplaced node waits for another, so a long enough walk among them ends in a cycle.
fn cycle(nodes: &[PlanNode], waiting: &[usize]) -> Problem {
    let unplaced = |&index: &usize| waiting[index] > 0;
    let successors = nodes.iter().map(|node| node.after().filter(unplaced).collect());
    let successors: Vec<Vec<usize>> = successors.collect();
    let walk = iter::successors((0..nodes.len()).find(unplaced), |&index| {
        successors[index].iter().copied().min()
    });
    let member = walk.take(nodes.len()).last().unwrap_or(0);
    let mut path = shortest_cycle(&successors, member);
    let smallest = (0..path.len()).min_by_key(|&step| path[step]).unwrap_or(0);
    path.rotate_left(smallest);
    path.extend(path.first().copied());

    let name = |index: usize| nodes[index].descriptor.name;
    let edges = path.windows(2).filter_map(|edge| indirect(nodes, edge[0], edge[1])).collect();
    Problem::Cycle { edges, path: path.iter().map(|&index| name(index)).collect() }
}
