//! A plan as the boxes and arrows that every diagram draws.

use kernel_core::{Kind, Phase, Plan, PlanNode};

/// The nodes in plan order. The subsystems of a key follow their set, once for all keys.
pub(super) struct Graph<'a> {
    pub(super) nodes: Vec<Node<'a>>,
}

pub(super) struct Node<'a> {
    pub(super) planned: &'a PlanNode,
    /// `None` for a config or an input.
    pub(super) phase: Option<Phase>,
    /// The name of its key's type, if it exists for each key.
    pub(super) per: Option<&'static str>,
    /// The earlier nodes that point to it.
    pub(super) edges: Vec<(usize, Edge)>,
}

#[derive(Clone, Copy)]
pub(super) enum Edge {
    DependsOn,
    Wants,
    Collects,
}

impl Edge {
    pub(super) fn name(self) -> &'static str {
        match self {
            Edge::DependsOn => "depends",
            Edge::Wants => "wants",
            Edge::Collects => "collects",
        }
    }
}

impl<'a> Graph<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let (mut graph, mut positions) = (Self { nodes: Vec::new() }, Vec::new());
        for (index, planned) in plan.nodes().iter().enumerate() {
            let descriptor = planned.descriptor;
            let phase = (descriptor.kind == Kind::Subsystem).then_some(descriptor.phase);
            let edges = edges_of(planned, &positions);
            positions.push(graph.nodes.len());
            graph.nodes.push(Node { planned, phase, per: None, edges });
            if let Some(template) = plan.template(index) {
                graph.add_template(template, positions[index]);
            }
        }
        graph
    }

    /// The set's box stands for the key itself, and what depends on nothing else of it hangs there.
    fn add_template(&mut self, template: &'a Plan, set: usize) {
        let (phase, per) = (self.nodes[set].phase, Some(self.nodes[set].planned.descriptor.name));
        let mut positions = Vec::new();
        for planned in template.nodes() {
            if planned.descriptor.kind != Kind::Subsystem {
                positions.push(set);
                continue;
            }
            let mut edges = edges_of(planned, &positions);
            if edges.is_empty() {
                edges.push((set, Edge::DependsOn));
            }
            positions.push(self.nodes.len());
            self.nodes.push(Node { planned, phase, per, edges });
        }
    }

    /// Every edge, as the index of the earlier node and that of the later one.
    pub(super) fn edges(&self) -> impl Iterator<Item = (usize, usize, Edge)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.flat_map(|(later, node)| node.edges.iter().map(move |&(i, edge)| (i, later, edge)))
    }
}

/// `positions` leads from the plan indices before `node` to those of the graph.
fn edges_of(node: &PlanNode, positions: &[usize]) -> Vec<(usize, Edge)> {
    let lists = [
        (&node.depends_on, Edge::DependsOn),
        (&node.wants, Edge::Wants),
        (&node.collects_from, Edge::Collects),
    ];
    let edges = lists.into_iter().flat_map(|(list, edge)| list.iter().map(move |&i| (i, edge)));
    edges.map(|(index, edge)| (positions[index], edge)).collect()
}
