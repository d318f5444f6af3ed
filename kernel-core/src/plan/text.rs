//! The plan as text.

use std::fmt::{self, Write};

use super::{Plan, PlannedSubsystem};
use crate::{Kind, Phase};

/// Shows a user's text with control characters escaped, so that it cannot break a line, steer a
/// terminal or reverse the text around it.
#[derive(Clone, Copy, Debug)]
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let layout = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || layout {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, kind) in [("Configs", Kind::Config), ("Inputs", Kind::Input)] {
            let names = self.of_kind(kind).map(|index| {
                let replaced = kind == Kind::Config && self.nodes[index].replaced;
                format!(
                    "{}{}",
                    OneLine(self.name(index)),
                    if replaced { " (replaced)" } else { "" }
                )
            });
            let names: Vec<_> = names.collect();
            if !names.is_empty() {
                writeln!(f, "{title}: {}", names.join(", "))?;
            }
        }
        let widths = self.subsystems().map(|s| OneLine(s.name()).to_string().chars().count());
        let width = widths.max().unwrap_or(0).min(40);
        for &phase in Phase::ALL {
            let mut members: Vec<_> = self.subsystems().filter(|s| s.phase() == phase).collect();
            members.sort_by_key(|subsystem| subsystem.round());
            if !members.is_empty() {
                writeln!(f, "{phase}")?;
            }
            for subsystem in members {
                let round = subsystem.round().map_or("replaced".into(), |n| format!("round {n}"));
                let name = OneLine(subsystem.name()).to_string();
                let line = format!("  {round:8}  {name:width$}  {}", traits(subsystem));
                writeln!(f, "{}", line.trim_end())?;
                for member in subsystem.per_key() {
                    let (name, kind) = (
                        OneLine(member.name()),
                        if member.is_replaced() { "replaced" } else { "per key" },
                    );
                    let line = format!("    {kind:8}  {name}  {}", traits(member));
                    writeln!(f, "{}", line.trim_end())?;
                }
            }
        }
        if !self.left_out.is_empty() {
            writeln!(f, "Left out")?;
        }
        self.left_out.iter().try_for_each(|out| writeln!(f, "  {}: {out}", OneLine(out.name)))
    }
}

fn traits(subsystem: PlannedSubsystem<'_>) -> String {
    fn edges(verb: &str, names: impl Iterator<Item = &'static str>) -> Option<String> {
        let names: Vec<_> = names.map(|name| OneLine(name).to_string()).collect();
        (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
    }
    let parts = [
        subsystem.is_optional().then(|| "optional".to_owned()),
        subsystem.is_restartable().then(|| "restart".to_owned()),
        subsystem.is_deferred().then(|| "initialize deferred".to_owned()),
        edges("depends on", subsystem.depends_on()),
        edges("wants", subsystem.wants()),
        edges("collects from", subsystem.collects_from()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
