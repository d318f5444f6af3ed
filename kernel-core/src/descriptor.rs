//! What the macros record about a node, and the link-time catalogue of those records.

use std::any::{Any, TypeId};
use std::fmt;
use std::time::Duration;

use crate::{Phase, Site};

/// What a node of the graph is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Has a lifecycle.
    Subsystem,
    /// Deserialized from the config sources.
    Config,
    /// Supplied by `main`.
    Input,
}

/// A node of the graph. It lives in a `static`, whose address is the node's identity.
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
    /// The condition under which it is in a plan at all.
    pub when: Option<When>,
    /// What it cannot work without.
    pub depends_on: &'static [NodeRef],
    /// What it uses when present.
    pub wants: &'static [NodeRef],
    /// The groups it adds to.
    pub contributes: &'static [Group],
    /// The groups it reads.
    pub collects: &'static [Group],
    /// Overrides the builder's deadline for `initialize`.
    pub init_timeout: Option<Duration>,
    /// Overrides the builder's deadline for `start`.
    pub start_timeout: Option<Duration>,
    /// Overrides the builder's deadlines for its tasks to end and for `stop`.
    pub stop_timeout: Option<Duration>,
    /// Its identity for the compile-time checks, which cannot compare addresses.
    pub site: Site,
    /// The type of its context.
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
        when: None,
        depends_on: &[],
        wants: &[],
        contributes: &[],
        collects: &[],
        init_timeout: None,
        start_timeout: None,
        stop_timeout: None,
        site: Site::UNCHECKED,
        context: TypeId::of::<()>,
        hooks: || &(),
    };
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

// SAFETY: a `NodeRef` is only made from a `&'static Descriptor`, which is `Send` and `Sync`.
unsafe impl Send for NodeRef {}
// SAFETY: as above.
unsafe impl Sync for NodeRef {}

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
    /// The type's name, as the user wrote it.
    pub name: &'static str,
}

/// An entry of the link-time catalogue.
#[derive(Debug)]
pub struct Registration(pub NodeRef);

inventory::collect!(Registration);

/// Every registered node, in no particular order.
pub fn registered() -> Vec<&'static Descriptor> {
    inventory::iter::<Registration>().map(|entry| entry.0.get()).collect()
}
