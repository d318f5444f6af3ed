//! Reading a plan by names.

use std::fmt;

use super::{OneLine, Plan, PlanNode};
use crate::Phase;

/// A subsystem's place in a [`Plan`]. Every list of names is in plan order.
#[derive(Clone, Copy)]
pub struct PlannedSubsystem<'a> {
    plan: &'a Plan,
    index: usize,
}

impl<'a> PlannedSubsystem<'a> {
    pub(super) fn new(plan: &'a Plan, index: usize) -> Self {
        Self { plan, index }
    }

    fn node(self) -> &'a PlanNode {
        &self.plan.nodes[self.index]
    }

    fn names(self, edges: &'a [usize]) -> impl ExactSizeIterator<Item = &'static str> + 'a {
        edges.iter().map(move |&index| self.plan.name(index))
    }

    /// Its name, which no other subsystem of the plan has: namesakes are qualified by their
    /// modules, as `mail::Client` and `sms::Client`.
    pub fn name(self) -> &'static str {
        self.node().descriptor.name
    }

    /// The phase in which it starts.
    pub fn phase(self) -> Phase {
        self.node().descriptor.phase
    }

    /// Its round within its phase under the default schedule, from 1. `None` if it is replaced.
    pub fn round(self) -> Option<usize> {
        Some(self.plan.round[self.index]).filter(|&round| round > 0)
    }

    /// Whether the kernel can go on without it.
    pub fn is_optional(self) -> bool {
        self.node().optional
    }

    /// Whether its context is supplied from outside, so that it never runs.
    pub fn is_replaced(self) -> bool {
        self.node().replaced
    }

    /// Whether it is in the constructor form, and so is built in its turn to start.
    pub fn is_constructed(self) -> bool {
        self.node().descriptor.constructed
    }

    /// Whether its `initialize` is put off until its turn to start: it is in the long form, and
    /// depends on a constructor, directly or not.
    pub fn is_deferred(self) -> bool {
        self.node().deferred
    }

    /// Whether the kernel may rebuild it while it runs.
    pub fn is_restartable(self) -> bool {
        self.node().runs() && self.node().descriptor.restart
    }

    /// If it stands for the keys of a type, the subsystems that each key has, in their order. They
    /// list only their edges to each other, and it lists those to the rest of the plan.
    pub fn per_key(self) -> impl Iterator<Item = PlannedSubsystem<'a>> {
        self.plan.template(self.index).into_iter().flat_map(|template| template.subsystems())
    }

    /// The configs, inputs and subsystems that it cannot work without.
    pub fn depends_on(self) -> impl ExactSizeIterator<Item = &'static str> + 'a {
        self.names(&self.node().depends_on)
    }

    /// The subsystems that it wants and that are in the plan.
    pub fn wants(self) -> impl ExactSizeIterator<Item = &'static str> + 'a {
        self.names(&self.node().wants)
    }

    /// The subsystems that contribute to the groups it collects.
    pub fn collects_from(self) -> impl ExactSizeIterator<Item = &'static str> + 'a {
        self.names(&self.node().collects_from)
    }
}

impl fmt::Debug for PlannedSubsystem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlannedSubsystem")
            .field("name", &self.name())
            .field("phase", &self.phase())
            .field("round", &self.round())
            .finish_non_exhaustive()
    }
}

/// A subsystem that `without`, or its own `when`, took out of a [`Plan`]. `Display` says why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeftOut {
    pub(super) name: &'static str,
    pub(super) why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Why {
    Requested,
    DependsOn(&'static str),
    /// By this config.
    SwitchedOff(&'static str),
}

impl LeftOut {
    /// The subsystem's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The subsystem given to `without` that this one `depends_on`, directly or not. `None` if it
    /// was itself given, or is a role that is off.
    pub fn because_of(&self) -> Option<&'static str> {
        if let Why::DependsOn(other) = self.why { Some(other) } else { None }
    }

    /// The config that its `when` tested, if it is a role that is off.
    pub fn switched_off_by(&self) -> Option<&'static str> {
        if let Why::SwitchedOff(config) = self.why { Some(config) } else { None }
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.why {
            Why::DependsOn(other) => {
                write!(f, "depends on `{}`, which was left out", OneLine(other))
            }
            Why::Requested => f.write_str("left out on request"),
            Why::SwitchedOff(config) => write!(f, "switched off by `{}`", OneLine(config)),
        }
    }
}
