//! The plan for people and for tools that draw graphs.

use std::fmt;

use kernel_core::{Kind, OneLine, Phase, Plan};

use super::graph::{Edge, Graph, Node};

/// A [`Plan`] in the forms that tools read.
///
/// `Display` is the plan's own. With the `json` feature it is `Serialize`, in the form of
/// `to_json`. In the graphs an arrow points to what starts later. The subsystems of a key are shown
/// once, after a box that stands for the keys and has their edges to the rest of the plan.
#[derive(Clone, Copy, Debug)]
pub struct PlanReport<'a> {
    pub(super) plan: &'a Plan,
}

impl<'a> PlanReport<'a> {
    /// A report on `plan`.
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan }
    }

    /// The graph in the DOT language of Graphviz, with a cluster for each phase.
    pub fn to_dot(&self) -> String {
        let mut lines = vec![
            "digraph plan {".to_owned(),
            r#"  graph [rankdir=LR, fontname="sans-serif", style=rounded, color=gray60];"#.into(),
            r#"  node [shape=box, fontname="sans-serif"];"#.into(),
        ];
        let graph = Graph::new(self.plan);
        for (phase, members) in sections(&graph) {
            let indent = if phase.is_some() { "    " } else { "  " };
            if let Some(phase) = phase {
                lines.push(format!("  subgraph cluster_{phase} {{\n    label=\"{phase}\";"));
            }
            for (index, node) in members {
                let look = match node.planned.descriptor.kind {
                    Kind::Config => "shape=note",
                    Kind::Input => "shape=cds",
                    Kind::Subsystem if node.planned.optional => r#"style="rounded,dashed""#,
                    Kind::Subsystem => "style=rounded",
                };
                // Graphviz reads backslash escapes and HTML entities even in a quoted label.
                let label = label(node).replace('\\', r"\\").replace('"', "\\\"");
                let label = label.replace('&', "&amp;");
                lines.push(format!("{indent}n{index} [label=\"{label}\", {look}];"));
            }
            lines.extend(phase.map(|_| "  }".to_owned()));
        }
        lines.extend(graph.edges().map(|(earlier, later, edge)| match edge {
            Edge::DependsOn => format!("  n{earlier} -> n{later};"),
            Edge::Wants => format!("  n{earlier} -> n{later} [style=dashed];"),
            Edge::Collects => format!("  n{earlier} -> n{later} [style=dotted];"),
        }));
        lines.join("\n") + "\n}\n"
    }

    /// The graph as a Mermaid flowchart, with a subgraph for each phase.
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec!["flowchart LR".to_owned()];
        let graph = Graph::new(self.plan);
        for (phase, members) in sections(&graph) {
            let indent = if phase.is_some() { "    " } else { "  " };
            lines.extend(phase.map(|phase| format!("  subgraph {phase}")));
            for (index, node) in members {
                let label = mermaid_text(&label(node));
                lines.push(match node.planned.descriptor.kind {
                    Kind::Config | Kind::Input => format!("{indent}n{index}[/\"{label}\"/]"),
                    Kind::Subsystem if node.planned.optional => {
                        format!("{indent}n{index}(\"{label}\"):::optional")
                    }
                    Kind::Subsystem => format!("{indent}n{index}(\"{label}\")"),
                });
            }
            lines.extend(phase.map(|_| "  end".to_owned()));
        }
        lines.extend(graph.edges().map(|(earlier, later, edge)| match edge {
            Edge::DependsOn => format!("  n{earlier} --> n{later}"),
            Edge::Wants | Edge::Collects => format!("  n{earlier} -.->|{}| n{later}", edge.name()),
        }));
        lines.join("\n") + "\n  classDef optional stroke-dasharray: 5 3\n"
    }
}

/// The configs and inputs, which have no phase, and then each phase that has subsystems.
fn sections<'a>(
    graph: &'a Graph,
) -> impl Iterator<Item = (Option<Phase>, Vec<(usize, &'a Node<'a>)>)> {
    let phases = [None].into_iter().chain(Phase::ALL.iter().copied().map(Some));
    let sections = phases.map(|phase| {
        let members = graph.nodes.iter().enumerate().filter(|(_, node)| node.phase == phase);
        (phase, members.collect::<Vec<_>>())
    });
    sections.filter(|(_, members)| !members.is_empty())
}

impl fmt::Display for PlanReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

fn label(Node { planned, per, .. }: &Node) -> String {
    let descriptor = planned.descriptor;
    let remark = match descriptor.kind {
        Kind::Config | Kind::Subsystem if planned.replaced => " (replaced)",
        Kind::Subsystem if descriptor.is_key_set => " (keys)",
        Kind::Subsystem if descriptor.restart && per.is_none() => " (restart)",
        _ => "",
    };
    let per = per.map(|key| format!(" (per {})", OneLine(key))).unwrap_or_default();
    format!("{}{per}{remark}", OneLine(descriptor.name))
}

/// Mermaid reads HTML, Markdown and directives in a label, so all punctuation becomes entities.
fn mermaid_text(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_ascii_punctuation() => format!("#{};", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
