//! What the macros record about a node, and the link-time catalogue of those records.

use std::any::{Any, TypeId};
use std::fmt;
use std::time::Duration;

use crate::{Implements, Phase, Site};

/// What a node of the graph is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Has a lifecycle.
    Subsystem,
    /// Deserialized from the config sources.
    Config,
    /// Supplied by `main`. An interface is one too, unless a subsystem implements it.
    Input,
}

/// A node of the graph. It lives in a `static`, whose address is the node's identity.
#[derive(Clone)]
pub struct Descriptor {
    /// The name in plans, logs and flags.
    pub name: &'static str,
    /// The module that declares it, which tells two of one name apart.
    pub module: &'static str,
    /// What it is.
    pub kind: Kind,
    /// Foundation for a config or an input.
    pub phase: Phase,
    /// Whether the kernel can go on without it.
    pub optional: bool,
    /// Whether it is planned only when selected or needed.
    pub on_demand: bool,
    /// Whether a constructor builds it in its start slot, rather than `initialize`.
    pub constructed: bool,
    /// Whether the kernel may rebuild it while it runs.
    pub restart: bool,
    /// Whether its failure cancels its dependents' tasks rather than awaiting them.
    pub cancel_dependents: bool,
    /// Whether it is a marked function, which is rebuilt with what it uses and has no dependents.
    pub follows: bool,
    /// For a function, the type that dependents take, as it is written.
    pub provides: Option<&'static str>,
    /// Whether it is a `dyn Trait`, which the plan binds to an implementer.
    pub interface: bool,
    /// If it exists once for each key, the set of those keys.
    pub per: Option<NodeRef>,
    /// Whether it stands for all the keys of one type.
    pub is_key_set: bool,
    /// The condition under which it is in a plan at all.
    pub when: Option<When>,
    /// What its `depends_on` key lists. See [`dependencies`](Self::dependencies).
    pub depends_on: &'static [NodeRef],
    /// What its `wants` key lists. See [`wanted`](Self::wanted).
    pub wants: &'static [NodeRef],
    /// The edges that its constructor's parameters make, which only their types tell.
    pub parameters: &'static [Edge],
    /// The interfaces that it implements.
    pub implements: &'static [Implements],
    /// The groups that its `#[contribute]` methods add to.
    pub contributed_by_marks: &'static [Group],
    /// The groups that its `contributes` key lists.
    pub contributes: &'static [Group],
    /// The groups that its `collects` key lists.
    pub collects: &'static [Group],
    /// Overrides the builder's deadline for `initialize`.
    pub init_timeout: Option<Duration>,
    /// Overrides the builder's deadline for `start`.
    pub start_timeout: Option<Duration>,
    /// Overrides the builder's deadlines for its tasks to end and for `stop`.
    pub stop_timeout: Option<Duration>,
    /// Its identity for the compile-time checks, which cannot compare addresses.
    pub site: Site,
    /// What its context is filed under: the type of that context, or the marker of a function.
    pub context: fn() -> TypeId,
    /// How to run or resolve it. Untyped, because this crate knows no runtime.
    pub hooks: fn() -> &'static (dyn Any + Send + Sync),
}

impl Descriptor {
    /// A mandatory Foundation subsystem with no edges: the base for `..` updates.
    pub const BLANK: Descriptor = Descriptor {
        name: "",
        module: "",
        kind: Kind::Subsystem,
        phase: Phase::Foundation,
        optional: false,
        on_demand: false,
        constructed: false,
        restart: false,
        cancel_dependents: false,
        follows: false,
        provides: None,
        interface: false,
        per: None,
        is_key_set: false,
        when: None,
        depends_on: &[],
        wants: &[],
        parameters: &[],
        implements: &[],
        contributed_by_marks: &[],
        contributes: &[],
        collects: &[],
        init_timeout: None,
        start_timeout: None,
        stop_timeout: None,
        site: Site::UNCHECKED,
        context: TypeId::of::<()>,
        hooks: || &(),
    };

    /// Whether it is rebuilt when something that it uses restarts.
    pub const fn may_be_rebuilt(&self) -> bool {
        self.restart || self.follows || self.is_key_set
    }

    /// One of its edges, counted through `depends_on`, `wants` and `parameters`.
    pub const fn edge(&self, index: usize) -> Option<Edge> {
        let required = self.depends_on.len();
        let listed = required + self.wants.len();
        if index < required {
            Some(Edge::DependsOn(self.depends_on[index]))
        } else if index < listed {
            Some(Edge::Wants(self.wants[index - required]))
        } else if index - listed < self.parameters.len() {
            Some(self.parameters[index - listed])
        } else {
            None
        }
    }

    fn edges(&self) -> impl Iterator<Item = Edge> {
        (0..).map_while(|index| self.edge(index))
    }

    /// What it cannot work without.
    pub fn dependencies(&self) -> impl Iterator<Item = &'static Descriptor> {
        self.edges().filter(|edge| matches!(edge, Edge::DependsOn(_))).filter_map(Edge::target)
    }

    /// What it uses when present.
    pub fn wanted(&self) -> impl Iterator<Item = &'static Descriptor> {
        self.edges().filter(|edge| matches!(edge, Edge::Wants(_))).filter_map(Edge::target)
    }

    /// The groups that it adds to.
    pub fn contributed(&self) -> impl Iterator<Item = Group> {
        self.contributes.iter().chain(self.contributed_by_marks).copied()
    }

    /// The groups that it reads.
    pub fn collected(&self) -> impl Iterator<Item = Group> {
        let parameters = self.parameters.iter().filter_map(|edge| match edge {
            Edge::Collects(group) | Edge::CollectsLive(group) => Some(group()),
            _ => None,
        });
        self.collects.iter().copied().chain(parameters)
    }
}

/// What an entry of a list, or a parameter of a constructor, means for the plan.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    /// It cannot work without the node.
    DependsOn(NodeRef),
    /// It uses the node when present.
    Wants(NodeRef),
    /// It reads the group. A function, because a type's name is not a constant.
    Collects(fn() -> Group),
    /// It reads the group, and exchanges a contributor's values when that one restarts.
    CollectsLive(fn() -> Group),
    /// Nothing.
    None,
}

impl Edge {
    /// The node that it leads to.
    pub const fn target(self) -> Option<&'static Descriptor> {
        match self {
            Edge::DependsOn(node) | Edge::Wants(node) => Some(node.get()),
            Edge::Collects(_) | Edge::CollectsLive(_) | Edge::None => None,
        }
    }
}

impl fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.module, self.name)
    }
}

/// A `&'static Descriptor` that rustc does not follow when it validates a constant.
///
/// With a plain reference, a dependency cycle would be reported as rustc's own query cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeRef(*const Descriptor);

// SAFETY: a `NodeRef` is only made from a `&'static Descriptor`, and a `Descriptor` is `Sync`,
// as the constant below has rustc prove.
unsafe impl Send for NodeRef {}
// SAFETY: as above.
unsafe impl Sync for NodeRef {}

const _: fn(&Descriptor) -> &dyn Sync = |descriptor| descriptor;

impl NodeRef {
    /// Refers to `descriptor`.
    pub const fn new(descriptor: &'static Descriptor) -> Self {
        Self(descriptor)
    }

    /// The descriptor.
    pub const fn get(self) -> &'static Descriptor {
        // SAFETY: the pointer came from a `&'static Descriptor`.
        unsafe { &*self.0 }
    }
}

/// A test of a config, which decides whether a subsystem is present.
#[derive(Clone, Copy, Debug)]
pub struct When {
    /// The config that is tested. It need not be a dependency.
    pub config: NodeRef,
    /// Calls the user's function with that config's value.
    pub holds: fn(&dyn Any) -> bool,
}

/// A type whose values subsystems contribute and one subsystem collects.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// The type's identity.
    pub id: fn() -> TypeId,
    /// The type's name, as it was written.
    pub name: &'static str,
    /// The type's name in full, which sees through an alias.
    pub type_name: fn() -> &'static str,
}

impl Group {
    /// The group of `T`, under `name`.
    pub const fn of<T: 'static>(name: &'static str) -> Self {
        Self { id: TypeId::of::<T>, name, type_name: std::any::type_name::<T> }
    }
}

inventory::collect!(NodeRef);

/// Every registered node, in no particular order.
pub fn registered() -> Vec<&'static Descriptor> {
    inventory::iter::<NodeRef>().map(|node| node.get()).collect()
}
