//! Why no plan could be made: each message gives the fault and the fix.

use std::fmt;

use super::text::OneLine;
use crate::Phase;

/// A wiring or selection mistake that only the whole program shows. No user code has run.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(Box<Problem>);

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
    SameName { name: Name, first: Name, second: Name },
    MissingInputs(Vec<MissingInput>),
    TwoCollectors { group: Name, first: Name, second: Name },
    LaterPhase { from: (Name, Phase), to: (Name, Phase), group: Option<Name> },
    // `groups` holds the collector, group and contributor of each edge that a group makes.
    Cycle { path: Vec<Name>, groups: Vec<(Name, Name, Name)> },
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
            Self::SameName { name, first, second } => {
                format!("two subsystems are named `{name}`: one in `{first}`, one in `{second}`")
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
            Self::LaterPhase { from: (from, early), to: (to, late), group } => match group {
                Some(group) => format!(
                    "`{from}` ({early}) collects `{group}` from `{to}`, which starts later ({late})"
                ),
                None => {
                    format!("`{from}` ({early}) depends on `{to}`, which starts later ({late})")
                }
            },
            Self::Cycle { path, groups } => {
                let mut text = format!("dependency cycle: {}", path.join(" -> "));
                for (collector, group, member) in groups {
                    text += &format!("\n  note: `{collector}` collects `{group}` from `{member}`");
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
            Self::SameName { .. } => "rename one with `#[subsystem(name = \"..\")]`".into(),
            Self::MissingInputs(_) => "pass it to the builder with `.input(value)`".into(),
            Self::TwoCollectors { .. } => {
                "a group has one collector; give the other a type of its own, or leave it out"
                    .into()
            }
            Self::LaterPhase { from: (from, early), to: (to, late), .. } => {
                format!("move `{to}` to {early} or earlier, or `{from}` to {late}")
            }
            Self::Cycle { groups, .. } if groups.is_empty() => {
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
