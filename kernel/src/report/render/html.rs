//! A report as one page, with no script and nothing to fetch.

use std::fmt;

use super::diagram::Diagram;
use super::layout::{Ink, Layout, Row};
use super::markup::Escaped;
use crate::report::model::{BootReport, Short, ShutdownReport};

impl BootReport {
    /// One self-contained HTML page with the timeline and the graph.
    pub fn to_html(&self) -> String {
        self.layout().to_html()
    }
}

impl ShutdownReport {
    /// One self-contained HTML page with the timeline and the graph.
    pub fn to_html(&self) -> String {
        self.layout().to_html()
    }
}

impl Layout<'_> {
    pub(crate) fn to_html(&self) -> String {
        Page(self).to_string()
    }
}

struct Page<'a>(&'a Layout<'a>);

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = self.0;
        let title = Escaped(&layout.title);
        write!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{}</style>
<h1>{title}</h1>
<p class="dim">{}</p>
"#,
            include_str!("page.css"),
            layout.subtitle(),
        )?;
        self.timeline(f)?;
        for (heading, entries) in &layout.notes {
            writeln!(f, "<h2>{}</h2>\n<ul>", Escaped(heading))?;
            for entry in entries {
                let lines: Vec<_> = entry.lines().map(|line| Escaped(line).to_string()).collect();
                writeln!(f, "<li>{}</li>", lines.join("\n"))?;
            }
            writeln!(f, "</ul>")?;
        }
        writeln!(
            f,
            r#"<h2>Diagram</h2>
<div class="scroll">{}</div>
<p class="dim">An arrow points to what starts later: solid for <code>depends_on</code>, dashed for
<code>wants</code>, dotted for a group. A dashed box is optional; a heavy one is on the critical
path.</p>
</html>"#,
            Diagram::new(layout)
        )
    }
}

impl Page<'_> {
    fn timeline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = self.0;
        let [a, b, c] = layout.columns;
        write!(f, r#"<div class="scroll"><table><thead><tr><td><th>{a}<th>{b}<th>{c}"#)?;
        write!(f, r#"<th class="axis"><div>"#)?;
        for quarter in 1..=4 {
            write!(f, "<span>{}</span>", Short(layout.timeline.elapsed * quarter / 4))?;
        }
        writeln!(f, "</div><td><tbody>")?;
        layout.rows.iter().try_for_each(|row| self.row(f, row))?;
        write!(f, r#"</table></div><p class="legend dim">"#)?;
        for &(ink, name) in &layout.legend {
            write!(f, r#"<span><i class="{}"></i>{name}</span>"#, class(ink))?;
        }
        writeln!(f, "<span>&#9670; critical path</span></p>")
    }

    fn row(&self, f: &mut fmt::Formatter<'_>, row: &Row) -> fmt::Result {
        let kind = if row.is_subsystem { "subsystem" } else { "heading" };
        let mark = if row.critical { " &#9670;" } else { "" };
        write!(f, r#"<tr class="{kind} depth{}"><th>{}{mark}"#, row.depth, Escaped(&row.label))?;
        for cell in row.cells {
            write!(f, "<td>{}", cell.map_or(String::new(), |time| Short(time).to_string()))?;
        }
        write!(f, r#"<td class="track"><div>"#)?;
        for (ink, span) in &row.bars {
            let [left, right] = [span.start, span.end].map(|time| self.0.fraction(time) * 100.0);
            write!(
                f,
                r#"<i class="{}" style="left:{left:.2}%;width:{:.2}%" title="{} to {}"></i>"#,
                class(*ink),
                right - left,
                Short(span.start),
                Short(span.end),
            )?;
        }
        let alarm = if row.state == "failed" { " alarm" } else { "" };
        writeln!(f, r#"</div><td class="state{alarm}">{}"#, row.remarks())
    }
}

fn class(ink: Ink) -> &'static str {
    match ink {
        Ink::Group => "group",
        Ink::Minor => "minor",
        Ink::Barrier | Ink::Drain => "wait",
        Ink::Major => "major",
        Ink::Constructor => "constructor",
        Ink::Backoff => "backoff",
        Ink::Failed => "failed",
    }
}
