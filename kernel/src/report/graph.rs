//! The subsystems of a report as an SVG graph: a band for each phase, a column for each round.

use std::collections::HashMap;
use std::fmt;

use kernel_core::{Kind, Phase};

use super::markup::Escaped;
use super::plan::edges;
use super::sheet::{Row, Sheet};
use super::timing::Short;

const HEIGHT: usize = 42;
const ROW_GAP: usize = 26;
const COLUMN_GAP: usize = 56;
const TOP: usize = 40;
const MARGIN: usize = 22;
/// A longer name is cut short in its box, and given in full as a tooltip.
const LONGEST_NAME: usize = 28;

pub(super) struct Graph<'a> {
    sheet: &'a Sheet<'a>,
    /// The column and row of each node of the plan that is a subsystem.
    places: Vec<Option<(usize, usize)>>,
    /// Each phase with its first column and its number of columns.
    bands: Vec<(Phase, usize, usize)>,
    /// The number of boxes in each column.
    columns: Vec<usize>,
    box_width: usize,
}

impl<'a> Graph<'a> {
    pub(super) fn new(sheet: &'a Sheet<'a>) -> Self {
        let plan = &sheet.timeline.plan;
        let nodes = plan.nodes();
        let mut places: Vec<Option<(usize, usize)>> = vec![None; nodes.len()];
        let (mut bands, mut columns) = (Vec::new(), Vec::new());
        for &phase in Phase::ALL {
            let first = columns.len();
            for (index, node) in nodes.iter().enumerate() {
                if node.descriptor.kind == Kind::Subsystem && node.descriptor.phase == phase {
                    let earlier = node.after().filter_map(|other| places[other]);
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
        let longest = plan.subsystems().map(|subsystem| subsystem.name().chars().count()).max();
        let box_width = longest.unwrap_or(0).clamp(10, LONGEST_NAME) * 8 + 24;
        Self { sheet, places, bands, columns, box_width }
    }

    fn corner(&self, (column, row): (usize, usize)) -> (usize, usize) {
        (MARGIN + column * (self.box_width + COLUMN_GAP), TOP + row * (HEIGHT + ROW_GAP))
    }

    fn edge(&self, from: (usize, usize), to: (usize, usize)) -> String {
        let ((left, top), (x2, bottom)) = (self.corner(from), self.corner(to));
        let (x1, y1, y2) = (left + self.box_width, top + HEIGHT / 2, bottom + HEIGHT / 2);
        let curve = |x: usize, from_y: usize, to_y: usize| {
            let middle = x + COLUMN_GAP / 2;
            format!("C{middle} {from_y} {middle} {to_y} {} {to_y}", x + COLUMN_GAP)
        };
        let passed = &self.columns[from.0 + 1..to.0];
        // A long edge must not run behind a box, where it would seem to begin or end.
        let lane = if passed.iter().all(|&boxes| boxes <= to.1) {
            y2
        } else {
            let row = if to.1 > from.1 { to.1 - 1 } else { to.1 };
            self.corner((0, row)).1 + HEIGHT + 5 + (from.0 + from.1) % 4 * 5
        };
        if passed.is_empty() {
            return format!("M{x1} {y1}{}", curve(x1, y1, y2));
        }
        let turn = x2 - COLUMN_GAP;
        format!("M{x1} {y1}{}H{turn}{}", curve(x1, y1, lane), curve(turn, lane, y2))
    }

    fn node(&self, f: &mut fmt::Formatter<'_>, index: usize, row: Option<&Row>) -> fmt::Result {
        let Some(place) = self.places[index] else { return Ok(()) };
        let descriptor = self.sheet.timeline.plan.nodes()[index].descriptor;
        let (x, y) = self.corner(place);
        let state = row.map_or("", |row| row.state);
        let flags = [
            (descriptor.optional, " optional"),
            (row.is_some_and(|row| row.critical), " critical"),
            (state == "failed", " broken"),
        ];
        let classes: String = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
        let detail = match row {
            Some(row) if state.is_empty() => Short(row.own_time()).to_string(),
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

impl fmt::Display for Graph<'_> {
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
        let plan = &self.sheet.timeline.plan;
        for (earlier, later, edge) in edges(plan) {
            if let Some((from, to)) = self.places[earlier].zip(self.places[later]) {
                writeln!(f, r#"<path class="edge {}" d="{}"/>"#, edge.name(), self.edge(from, to))?;
            }
        }
        let rows = self.sheet.rows.iter().filter(|row| row.is_subsystem);
        let rows: HashMap<&str, &Row> = rows.map(|row| (row.label.as_str(), row)).collect();
        for (index, node) in plan.nodes().iter().enumerate() {
            self.node(f, index, rows.get(node.descriptor.name).copied())?;
        }
        f.write_str("</svg>")
    }
}
