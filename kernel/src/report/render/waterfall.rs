//! A report for a terminal or a log.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use kernel_core::OneLine;

use super::layout::{Ink, Layout, Row};
use crate::report::model::{BootReport, Short, ShutdownReport};

/// The width of the bars, which keeps a line with ordinary names within 100 columns.
const TRACK: usize = 36;
/// A longer name misaligns its own line, rather than pushing every line off the screen.
const WIDEST_LABEL: usize = 32;

pub(crate) struct Waterfall<'a> {
    layout: Layout<'a>,
    colour: bool,
}

impl<'a> Waterfall<'a> {
    pub(crate) fn plain(layout: Layout<'a>) -> Self {
        Self { layout, colour: false }
    }

    /// In colour only if `stream` is a terminal whose user has not asked otherwise.
    pub(crate) fn suited_to(stream: &impl IsTerminal, layout: Layout<'a>) -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { layout, colour: stream.is_terminal() && !declined }
    }

    fn paint(&self, code: &str, text: &str) -> String {
        if self.colour && !text.is_empty() {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    fn stroke(&self, ink: Ink, length: usize) -> String {
        let (plain, drawn, code) = match ink {
            Ink::Group => ("-", "─", "2"),
            Ink::Minor => ("=", "▒", "36"),
            Ink::Barrier | Ink::Drain => (".", "·", "33"),
            Ink::Major => ("#", "█", "32"),
            Ink::Constructor => ("+", "█", "34"),
            Ink::Backoff => ("~", "~", "35"),
            Ink::Failed => ("x", "╳", "31"),
        };
        self.paint(code, &if self.colour { drawn } else { plain }.repeat(length))
    }

    fn track(&self, row: &Row) -> String {
        let cell = |time| (self.layout.fraction(time) * TRACK as f64).round() as usize;
        let mut cells = [None; TRACK];
        for (ink, span) in &row.bars {
            // A hook always shows, however short. A wait shows only if it amounts to something.
            let least = usize::from(!matches!(ink, Ink::Barrier | Ink::Backoff));
            let first = cell(span.start).min(TRACK - least);
            cells[first..cell(span.end).max(first + least)].fill(Some(*ink));
        }
        let runs = cells.chunk_by(|a, b| a == b);
        runs.map(|run| run[0].map_or(" ".repeat(run.len()), |ink| self.stroke(ink, run.len())))
            .collect()
    }
}

fn label(row: &Row) -> String {
    let mark = if row.critical { " *" } else { "" };
    format!("{}{}{mark}", "  ".repeat(row.depth), OneLine(&row.label))
}

impl fmt::Display for Waterfall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = &self.layout;
        writeln!(f, "{} ({})", self.paint("1", &layout.title), layout.subtitle())?;

        let widths = layout.rows.iter().map(|row| label(row).chars().count());
        if let Some(width) = widths.max().map(|width| width.min(WIDEST_LABEL)) {
            let [a, b, c] = layout.columns;
            let end = Short(layout.timeline.elapsed).to_string();
            writeln!(f, "\n{:width$} {a:>10} {b:>9} {c:>9}  0{end:>axis$}", "", axis = TRACK + 1)?;
            for row in &layout.rows {
                let [a, b, c] =
                    row.cells.map(|c| c.map_or(String::new(), |c| Short(c).to_string()));
                let state =
                    self.paint(if row.state == "failed" { "31" } else { "33" }, &row.remarks());
                let (label, track) = (label(row), self.track(row));
                let line = format!("{label:width$} {a:>10} {b:>9} {c:>9}  |{track}| {state}");
                writeln!(f, "{}", line.trim_end())?;
            }
            let legend =
                layout.legend.iter().map(|(ink, name)| format!("{} {name}", self.stroke(*ink, 1)));
            writeln!(f, "\n{}  * critical path", Vec::from_iter(legend).join("  "))?;
        }

        for (heading, entries) in &layout.notes {
            writeln!(f, "\n{}", self.paint("1", heading))?;
            for entry in entries {
                // The further lines of an error sit deeper, so that none passes for an entry.
                for (number, line) in entry.lines().enumerate() {
                    writeln!(f, "{}{}", if number == 0 { "  " } else { "    " }, OneLine(line))?;
                }
            }
        }
        Ok(())
    }
}

fn print(layout: Layout<'_>) {
    let text = Waterfall::suited_to(&io::stderr(), layout).to_string();
    // A closed stderr must not take the service down, and leaves nowhere to say so.
    let _ = io::stderr().write_all(text.as_bytes());
}

impl BootReport {
    /// Writes the waterfall to stderr: in colour on a terminal, and plain when piped or under
    /// `NO_COLOR`. A failure to write is ignored.
    pub fn print(&self) {
        print(self.layout());
    }
}

impl ShutdownReport {
    /// Writes the waterfall to stderr: in colour on a terminal, and plain when piped or under
    /// `NO_COLOR`. A failure to write is ignored.
    pub fn print(&self) {
        print(self.layout());
    }
}

impl fmt::Display for BootReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Waterfall::plain(self.layout()).fmt(f)
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Waterfall::plain(self.layout()).fmt(f)
    }
}
