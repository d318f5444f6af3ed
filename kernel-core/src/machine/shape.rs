//! What a machine knows of its graph. It never changes, so machines can share it.

use std::time::Duration;

use crate::{Phase, Schedule};

/// One node of the plan. Nodes are in plan order, so every edge leads to a lower index.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: &'static str,
    /// `false` for what has no hooks: a config, an input, a replacement. No edge leads to one.
    pub runs: bool,
    pub phase: Phase,
    pub optional: bool,
    /// Whether the kernel goes on without it when it fails for good.
    pub tolerated: bool,
    /// Whether it can be built again, and so follows what it needs and collects from.
    pub follows: bool,
    /// Whether its failure cancels its dependents' tasks rather than asking them to end.
    pub cancel_dependents: bool,
    pub initialize: Initialize,
    pub init_timeout: Duration,
    pub start_timeout: Duration,
    pub stop_timeout: Duration,
    /// What starts before it.
    pub edges: Box<[Edge]>,
}

/// When a subsystem's `initialize` runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Initialize {
    /// It has a constructor instead.
    Never,
    /// Before anything starts.
    Early,
    /// Just before its own `start`.
    Deferred,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// The other end.
    pub index: usize,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// The dependent holds the value, and cannot start without it.
    Needs,
    /// The dependent holds contributions, and is built again when the contributor goes or comes.
    Collects,
    /// The dependent copes with the other going and coming, so the edge only gives an order.
    Wants,
}

/// A graph, with the settings that apply to all of it.
#[derive(Debug)]
pub struct Shape {
    pub(super) specs: Box<[Spec]>,
    /// The edges in reverse.
    pub(super) dependents: Box<[Vec<Edge>]>,
    pub(super) schedule: Schedule,
    pub(super) shutdown_timeout: Duration,
}

impl Shape {
    pub fn new(specs: Box<[Spec]>, schedule: Schedule, shutdown_timeout: Duration) -> Self {
        let mut dependents: Box<[_]> = vec![Vec::new(); specs.len()].into();
        for (index, spec) in specs.iter().enumerate() {
            for edge in &spec.edges {
                dependents[edge.index].push(Edge { index, kind: edge.kind });
            }
        }
        Self { specs, dependents, schedule, shutdown_timeout }
    }

    pub fn specs(&self) -> &[Spec] {
        &self.specs
    }

    /// The indices of the subsystems that run.
    pub fn subsystems(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.specs.len()).filter(|&index| self.specs[index].runs)
    }

    /// The edges from those that are rebuilt with `index`.
    pub(super) fn followers(&self, index: usize) -> impl Iterator<Item = Edge> {
        let follows = |edge: &Edge| edge.kind != EdgeKind::Wants && self.specs[edge.index].follows;
        self.dependents[index].iter().copied().filter(follows)
    }

    /// Whether the subsystems of `phase` go as soon as their own edges allow.
    pub(super) fn is_eager(&self, phase: Phase) -> bool {
        self.schedule == Schedule::Eager && phase != Phase::Foundation
    }
}

/// `origin` and all that `next` leads to from it, directly or not, in plan order.
pub(super) fn reach<I: Iterator<Item = usize>>(
    origin: usize,
    mut next: impl FnMut(usize) -> I,
) -> Vec<usize> {
    let (mut found, mut pending) = (std::collections::BTreeSet::from([origin]), vec![origin]);
    while let Some(index) = pending.pop() {
        pending.extend(next(index).filter(|&other| found.insert(other)));
    }
    found.into_iter().collect()
}
