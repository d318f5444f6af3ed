//! Why no plan could be made: each message gives the fault and the fix.

use std::fmt;

use super::text::OneLine;
use crate::Phase;

/// A wiring or selection mistake that only the whole program shows. No user code has run.
#[derive(Clone, PartialEq, Eq)]
pub struct PlanError(Box<Problem>);

impl std::error::Error for PlanError {}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The same as `Display`, so that `unwrap` prints something readable.
impl fmt::Debug for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

type Name = &'static str;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Problem {
    NothingRegistered,
    AllOnDemand,
    AllLeftOut,
    AllAbsent { roles: Vec<Name> },
    // With no `dependent`, a job needs it.
    NeedsAbsent { dependent: Option<Name>, role: Name, config: Name },
    NotLinked { name: String, nearest: Option<Name> },
    Unknown { name: String, nearest: Option<Name>, known: Vec<Name> },
    Ambiguous { name: String, candidates: Vec<String> },
    NotOptional { name: Name },
    SameName { name: Name, module: Name },
    MissingInputs(Vec<MissingInput>),
    TwoCollectors { group: Name, first: Name, second: Name },
    // `switched_off` holds each absent implementer with the config that decided so.
    NoImplementer { interface: Name, needed_by: Vec<Name>, switched_off: Vec<(Name, Name)> },
    SeveralImplementers { interface: Name, candidates: Vec<Name> },
    MandatoryOnOptional(Indirect),
    WouldOutlive { edge: Indirect, constructed: bool },
    LaterPhase { from: (Name, Phase), to: (Name, Phase), edge: Option<Indirect> },
    Cycle { path: Vec<Name>, edges: Vec<Indirect> },
}

/// An edge that no declaration spells out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Indirect {
    pub from: Name,
    pub through: Through,
    pub to: Name,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Through {
    Group(Name),
    Interface(Name),
}

impl Indirect {
    /// What `from` does, such as "collects `Route` from `Users`".
    fn predicate(&self) -> String {
        match self.through {
            Through::Group(group) => format!("collects `{group}` from `{}`", self.to),
            Through::Interface(interface) => format!("takes `{interface}` from `{}`", self.to),
        }
    }

    fn is_group(&self) -> bool {
        matches!(self.through, Through::Group(_))
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct MissingInput {
    pub name: Name,
    pub needed_by: Vec<Name>,
}

#[doc(hidden)]
impl From<Problem> for PlanError {
    fn from(problem: Problem) -> Self {
        Self(Box::new(problem))
    }
}

const LINK_HELP: &str = "a crate named only in Cargo.toml is not linked; add `use that_crate as _;`\n  \
    note: a `staticlib` must be linked whole (`-Wl,--whole-archive`), or built with `lto = \"fat\"`";

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", self.fault(), self.help())
    }
}

impl Problem {
    fn fault(&self) -> String {
        match self {
            Self::NothingRegistered => "nothing to boot: no subsystem is registered".into(),
            Self::AllOnDemand => "nothing to boot: every subsystem is `on_demand`".into(),
            Self::AllLeftOut => "nothing to boot: every selected subsystem is left out".into(),
            Self::AllAbsent { roles } => {
                format!("nothing to boot: the config switches off {}", list(roles))
            }
            Self::NeedsAbsent { dependent, role, config } => {
                let dependent = dependent.map_or("the job".into(), |name| format!("`{name}`"));
                format!("{dependent} depends on `{role}`, which `{config}` switches off")
            }
            Self::NotLinked { name, .. } => {
                format!("the subsystem `{}` is expected, but it is not registered", OneLine(name))
            }
            Self::Unknown { name, .. } => format!("unknown subsystem `{}`", OneLine(name)),
            Self::Ambiguous { name, .. } => {
                format!("more than one subsystem is named `{}`", OneLine(name))
            }
            Self::NotOptional { name } => format!("`{name}` cannot be left out: it is mandatory"),
            Self::SameName { name, module } => {
                format!("two subsystems in `{module}` are named `{name}`")
            }
            Self::MissingInputs(inputs) => {
                let line = |MissingInput { name, needed_by }: &MissingInput| match needed_by[..] {
                    [] => format!("the input `{name}` is selected, but it was not supplied"),
                    _ => format!(
                        "the input `{name}` was not supplied, and is needed by {}",
                        list(needed_by)
                    ),
                };
                inputs.iter().map(line).collect::<Vec<_>>().join("\n")
            }
            Self::TwoCollectors { group, first, second } => {
                format!("`{first}` and `{second}` both collect `{group}`")
            }
            Self::NoImplementer { interface, needed_by, switched_off } => {
                let users = if needed_by.is_empty() { "the job".into() } else { list(needed_by) };
                let mut text =
                    format!("nothing implements `{interface}`, which is needed by {users}");
                for (role, config) in switched_off {
                    text += &format!("\n  note: `{role}` would, but `{config}` switches it off");
                }
                text
            }
            Self::SeveralImplementers { interface, candidates } => {
                format!("`{interface}` has more than one implementer: {}", list(candidates))
            }
            Self::MandatoryOnOptional(edge) => {
                format!("`{}` is mandatory but {}, which is optional", edge.from, edge.predicate())
            }
            Self::WouldOutlive { edge, .. } => format!(
                "`{}` {}, which is `restart`, and would be left with a dead value",
                edge.from,
                edge.predicate()
            ),
            Self::LaterPhase { from: (from, early), to: (to, late), edge } => {
                let predicate = edge.map_or(format!("depends on `{to}`"), |edge| edge.predicate());
                format!("`{from}` ({early}) {predicate}, which starts later ({late})")
            }
            Self::Cycle { path, edges } => {
                let mut text = format!("dependency cycle: {}", path.join(" -> "));
                for edge in edges {
                    text += &format!("\n  note: `{}` {}", edge.from, edge.predicate());
                }
                text
            }
        }
    }

    fn help(&self) -> String {
        match self {
            Self::NothingRegistered => format!("declare one with `#[subsystem]`; {LINK_HELP}"),
            Self::AllOnDemand => "choose one with `.select::<S>()`".into(),
            Self::AllLeftOut => "select more, or leave less out".into(),
            Self::AllAbsent { .. } => "switch a role on, or select more".into(),
            Self::NeedsAbsent { dependent: None, role, .. } => {
                format!("switch `{role}` on, or take it as `Wanted<{role}>`")
            }
            Self::NeedsAbsent { dependent: Some(dependent), role, .. } => format!(
                "switch `{role}` on, give `{dependent}` the same `when`, or take `Wanted<{role}>` \
                 (`wants` in the long form)"
            ),
            Self::Unknown { nearest: Some(nearest), .. } => format!("did you mean `{nearest}`?"),
            Self::NotLinked { nearest: Some(nearest), .. } => {
                format!("did you mean `{nearest}`? If not: {LINK_HELP}")
            }
            Self::Unknown { known, .. } if !known.is_empty() => {
                format!("the subsystems are {}", list(known))
            }
            Self::Unknown { .. } | Self::NotLinked { .. } => LINK_HELP.into(),
            Self::Ambiguous { candidates, .. } => format!("write one of {}", list(candidates)),
            Self::NotOptional { .. } => {
                "only an `optional` subsystem can be; to run a part of the program, select it"
                    .into()
            }
            Self::SameName { .. } => {
                "rename one with `#[subsystem(name = \"..\")]`, or link one version of that crate"
                    .into()
            }
            Self::MissingInputs(_) => "pass it to the builder with `.input(value)`".into(),
            Self::TwoCollectors { .. } => {
                "a group has one collector; give the other a type of its own, or leave it out"
                    .into()
            }
            Self::LaterPhase { from: (from, early), to: (to, late), .. } => {
                format!("move `{to}` to {early} or earlier, or `{from}` to {late}")
            }
            Self::NoImplementer { switched_off, .. } if !switched_off.is_empty() => {
                "switch an implementer on, or take the interface as a `Wanted`".into()
            }
            Self::NoImplementer { interface, .. } => format!(
                "give a subsystem `implements = [{interface}]`, or supply one with \
                 `.implement::<{interface}>(value)`; {LINK_HELP}"
            ),
            Self::SeveralImplementers { .. } => {
                "give each a `when` that excludes the others, or mark them `on_demand` and add one \
                 with `.with::<S>()`"
                    .into()
            }
            Self::MandatoryOnOptional(Indirect { from, to, .. }) => format!(
                "take the interface as a `Wanted`, make `{from}` optional too, or `{to}` mandatory"
            ),
            Self::WouldOutlive { edge: Indirect { from, through, to }, constructed } => {
                let form = if *constructed { "" } else { " (in the constructor form)" };
                let other = match through {
                    Through::Interface(interface) => {
                        format!("take a `kernel::Wanted<{interface}>`")
                    }
                    Through::Group(_) => {
                        format!("contribute from a subsystem that takes a `kernel::Wanted<{to}>`")
                    }
                };
                format!("add `restart` to `{from}`{form}, or {other}")
            }
            Self::Cycle { edges, .. } if !edges.iter().any(Indirect::is_group) => {
                "remove one of these edges, or move what is shared into a new subsystem".into()
            }
            Self::Cycle { .. } => {
                "a contributor starts before its collector, so it cannot depend on it".into()
            }
        }
    }
}

/// Quoted names, cut short so that a message stays readable.
fn list(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 20;
    let shown = names.iter().take(SHOWN).map(|name| format!("`{}`", OneLine(name.as_ref())));
    let text = shown.collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}
