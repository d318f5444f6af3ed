//! The subsystems of a report as an SVG graph: a band for each phase, a column for each round.

use std::collections::HashMap;
use std::fmt;

use kernel_core::Phase;

use super::graph::Graph;
use super::layout::{Layout, Row};
use super::markup::Escaped;
use crate::report::model::Short;

const HEIGHT: usize = 42;
const ROW_GAP: usize = 36;
const COLUMN_GAP: usize = 56;
const TOP: usize = 40;
const MARGIN: usize = 22;
/// A longer name is cut short in its box, and given in full as a tooltip.
const LONGEST_NAME: usize = 28;

/// A column and a row.
type Place = (usize, usize);
/// For the gap below each row, the boxes whose edges run there. Each has a lane of its own, since
/// edges that merged could not be followed.
type Lanes = HashMap<usize, Vec<Place>>;

pub(super) struct Diagram<'a> {
    layout: &'a Layout<'a>,
    graph: Graph<'a>,
    /// The place of each node that is a subsystem.
    places: Vec<Option<Place>>,
    /// Each phase with its first column and its number of columns.
    bands: Vec<(Phase, usize, usize)>,
    /// The number of boxes in each column.
    columns: Vec<usize>,
    box_width: usize,
}

impl<'a> Diagram<'a> {
    pub(super) fn new(layout: &'a Layout<'a>) -> Self {
        let graph = Graph::new(&layout.timeline.plan);
        let nodes = &graph.nodes;
        let mut places: Vec<Option<Place>> = vec![None; nodes.len()];
        let (mut bands, mut columns) = (Vec::new(), Vec::new());
        for &phase in Phase::ALL {
            let first = columns.len();
            for (index, node) in nodes.iter().enumerate() {
                if node.phase == Some(phase) {
                    let earlier = node.edges.iter().filter_map(|&(other, _)| places[other]);
                    let column = earlier.map(|(column, _)| column + 1).fold(first, usize::max);
                    columns.resize(columns.len().max(column + 1), 0);
                    places[index] = Some((column, columns[column]));
                    columns[column] += 1;
                }
            }
            if columns.len() > first {
                bands.push((phase, first, columns.len() - first));
            }
        }
        let longest = nodes
            .iter()
            .filter(|node| node.phase.is_some())
            .map(|node| node.planned.descriptor.name.chars().count())
            .max();
        let box_width = longest.unwrap_or(0).clamp(10, LONGEST_NAME) * 8 + 24;
        Self { layout, graph, places, bands, columns, box_width }
    }

    fn corner(&self, (column, row): Place) -> (usize, usize) {
        (MARGIN + column * (self.box_width + COLUMN_GAP), TOP + row * (HEIGHT + ROW_GAP))
    }

    /// The row below which an edge runs, if it would otherwise pass behind a box and so seem to
    /// begin or end there.
    fn gap(&self, from: Place, to: Place) -> Option<usize> {
        let obstructed = self.columns[from.0 + 1..to.0].iter().any(|&boxes| boxes > to.1);
        obstructed.then(|| if to.1 > from.1 { to.1 - 1 } else { to.1 })
    }

    fn edges(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let placed = self
            .graph
            .edges()
            .filter_map(|(from, to, edge)| Some((self.places[from]?, self.places[to]?, edge)));
        let placed: Vec<_> = placed.collect();
        let mut lanes = Lanes::new();
        for &(from, to, _) in &placed {
            if let Some(row) = self.gap(from, to) {
                lanes.entry(row).or_default().push(from);
            }
        }
        for sources in lanes.values_mut() {
            sources.sort_unstable();
            sources.dedup();
        }
        placed.into_iter().try_for_each(|(from, to, edge)| {
            let path = self.path(from, to, &lanes);
            writeln!(f, r#"<path class="edge {}" d="{path}"/>"#, edge.name())
        })
    }

    fn path(&self, from: Place, to: Place, lanes: &Lanes) -> String {
        let ((left, top), (x2, bottom)) = (self.corner(from), self.corner(to));
        let (x1, y1, y2) = (left + self.box_width, top + HEIGHT / 2, bottom + HEIGHT / 2);
        let curve = |x: usize, from_y: usize, to_y: usize| {
            let middle = x + COLUMN_GAP / 2;
            format!("C{middle} {from_y} {middle} {to_y} {} {to_y}", x + COLUMN_GAP)
        };
        if from.0 + 1 == to.0 {
            return format!("M{x1} {y1}{}", curve(x1, y1, y2));
        }
        let lane = self.gap(from, to).map_or(y2, |row| {
            let sources = &lanes[&row];
            let rank = sources.partition_point(|&other| other < from);
            self.corner((0, row)).1 + HEIGHT + ROW_GAP * (rank + 1) / (sources.len() + 1)
        });
        let turn = x2 - COLUMN_GAP;
        format!("M{x1} {y1}{}H{turn}{}", curve(x1, y1, lane), curve(turn, lane, y2))
    }

    fn node(&self, f: &mut fmt::Formatter<'_>, index: usize, row: Option<&Row>) -> fmt::Result {
        let Some(place) = self.places[index] else { return Ok(()) };
        let (node, per) = (self.graph.nodes[index].planned, self.graph.nodes[index].per);
        let descriptor = node.descriptor;
        let (x, y) = self.corner(place);
        let state = row.map_or("", |row| row.state);
        let flags = [
            (node.optional, " optional"),
            (row.is_some_and(|row| row.critical), " critical"),
            (state == "failed", " broken"),
        ];
        let classes: String = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
        let detail = match (per, row) {
            (Some(key), _) => format!("per {}", Escaped(key)),
            (None, Some(row)) if state.is_empty() => Short(row.own_time).to_string(),
            _ => state.to_owned(),
        };
        let mut name: String = descriptor.name.chars().take(LONGEST_NAME).collect();
        if name.len() < descriptor.name.len() {
            name.pop();
            name.push('…');
        }
        write!(f, r#"<g class="node{classes}" transform="translate({x} {y})">"#)?;
        write!(f, "<title>{}</title>", Escaped(descriptor.name))?;
        write!(f, r#"<rect width="{}" height="{HEIGHT}" rx="6"/>"#, self.box_width)?;
        write!(f, r#"<text x="10" y="18">{}</text>"#, Escaped(&name))?;
        writeln!(f, r#"<text class="small" x="10" y="33">{detail}</text></g>"#)
    }
}

impl fmt::Display for Diagram<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.columns.iter().copied().max().unwrap_or(0);
        let (right, height) = self.corner((self.columns.len(), rows));
        let width = (right + MARGIN).saturating_sub(COLUMN_GAP);
        // It shrinks to fit the page while its text stays legible, and scrolls after that.
        let style = format!("max-width:{width}px;min-width:{}px", width * 2 / 3);
        write!(f, r#"<svg viewBox="0 0 {width} {height}" style="{style}" "#)?;
        writeln!(f, r#"aria-label="Dependency graph">"#)?;
        write!(f, r#"<marker id="arrow" markerWidth="7" markerHeight="7" refX="7" refY="3.5" "#)?;
        writeln!(f, r#"orient="auto"><path d="M0 0L7 3.5L0 7z"/></marker>"#)?;
        for &(phase, first, count) in &self.bands {
            let x = self.corner((first, 0)).0;
            let width = count * (self.box_width + COLUMN_GAP) - COLUMN_GAP + 2 * MARGIN;
            let left = x - MARGIN;
            write!(
                f,
                r#"<rect class="band" x="{left}" width="{width}" height="{height}" rx="8"/>"#
            )?;
            writeln!(f, r#"<text class="small" x="{x}" y="24">{phase}</text>"#)?;
        }
        self.edges(f)?;
        let rows = self.layout.rows.iter().filter(|row| row.is_subsystem);
        let rows: HashMap<&str, &Row> = rows.map(|row| (row.label.as_str(), row)).collect();
        for (index, node) in self.graph.nodes.iter().enumerate() {
            self.node(f, index, rows.get(node.planned.descriptor.name).copied())?;
        }
        f.write_str("</svg>")
    }
}
