//! The wiring rules that rustc applies by evaluating constants: phases, optional dependencies,
//! restarts and cycles. A panic here is a compile error at the edge that the user wrote.

mod cycle;
mod keys;
mod message;
mod objection;
mod verify;

pub use self::keys::check_member;
use self::message::Message;
pub use self::objection::{NoObjection, Provision, Uninjected, refuse};
pub use self::verify::verify;
use crate::{Descriptor, Edge, Kind, NodeRef};

/// Tells nodes apart while constants are evaluated.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// A hash of the declaring crate.
    pub krate: u32,
    /// Counts the crate's subsystems from 1, in the order of expansion.
    pub number: usize,
    /// A hash of the type's name.
    pub name: u32,
    /// The sum of the `name`s as its edges spell them, if those names close no cycle.
    pub cleared: u64,
}

impl Site {
    /// The site of a node that no rule is applied to: a config, an input, or a subsystem whose own
    /// declaration has an error.
    pub const UNCHECKED: Site = Site { krate: 0, number: 0, name: 0, cleared: 0 };

    /// One literal, which costs a build less than four fields. A `number` or a `cleared` that does
    /// not fit becomes the largest that does, which no check acts on or matches.
    pub fn pack(self) -> u128 {
        let (number, cleared) = (self.number.min(0xffff), self.cleared.min((1 << 48) - 1));
        u128::from(cleared) << 80
            | (number as u128) << 64
            | u128::from(self.name) << 32
            | u128::from(self.krate)
    }

    /// Undoes [`pack`](Self::pack).
    pub const fn unpack(packed: u128) -> Self {
        Self {
            krate: packed as u32,
            name: (packed >> 32) as u32,
            number: (packed >> 64) as u16 as usize,
            cleared: (packed >> 80) as u64,
        }
    }
}

/// Stands in for a declaration that has a compile error, so that its dependents add none.
pub const FAULTY: NodeRef = NodeRef::new(&Descriptor::BLANK);

/// Checks a subsystem's edges in turn: `depends_on`, `wants`, parameters. The macro cannot count
/// them itself, because `cfg` may remove some.
#[derive(Debug)]
pub struct Edges {
    node: &'static Descriptor,
    /// Whether no edge can break a rule.
    plain: bool,
    next: usize,
    into_cycle: Option<&'static Descriptor>,
}

impl Edges {
    /// The edges of `node`.
    pub const fn of(node: &'static Descriptor) -> Self {
        let plain = is_plain(node);
        Self { node, plain, next: 0, into_cycle: if plain { None } else { cycle::successor(node) } }
    }

    /// Checks the next edge.
    ///
    /// # Panics
    /// If it breaks a rule.
    #[track_caller]
    pub const fn check(&mut self) {
        if !self.plain {
            self.apply_rules();
        }
    }

    #[track_caller]
    const fn apply_rules(&mut self) {
        let (node, index) = (self.node, self.next);
        self.next += 1;
        let (target, wanted) = match node.edge(index) {
            Some(Edge::DependsOn(target)) => (target.get(), false),
            Some(Edge::Wants(target)) => (target.get(), true),
            _ => return,
        };
        keys::check_edge(node, target);
        if target.site.number == 0 {
            if wanted && !target.interface && !matches!(target.kind, Kind::Subsystem) {
                always_present(node, target).fail();
            }
            return;
        }
        let listed = index < node.depends_on.len() + node.wants.len();
        if target.follows {
            marked_function(node, target).fail();
        }
        if target.phase as u8 > node.phase as u8 {
            later_phase(node, target, wanted).fail();
        }
        if wanted && listed && lists(node.depends_on, target) {
            in_both_lists(node, target).fail();
        }
        if target.optional && !node.optional && !wanted {
            mandatory_on_optional(node, target, listed).fail();
        }
        // A key is rebuilt whole.
        if target.restart
            && node.per.is_none()
            && (if wanted { listed } else { !node.may_be_rebuilt() })
        {
            would_outlive(node, target, wanted).fail();
        }
        if let Some(successor) = self.into_cycle
            && same(successor, target)
        {
            cycle::describe(node).fail();
        }
    }
}

/// The usual case, decided in one pass with few calls, since rustc interprets this for every node.
const fn is_plain(node: &Descriptor) -> bool {
    let (mut listed, mut parameters, mut names) = (node.depends_on, node.parameters, 0);
    loop {
        let target = match (listed, parameters) {
            ([target, rest @ ..], _) => {
                listed = rest;
                target.get()
            }
            (_, [Edge::DependsOn(target), rest @ ..]) => {
                parameters = rest;
                target.get()
            }
            (_, []) => return names == node.site.cleared && node.wants.is_empty(),
            _ => return false,
        };
        if target.phase as u8 > node.phase as u8
            || target.optional
            || target.restart
            || target.follows
            || target.per.is_some()
        {
            return false;
        }
        names += target.site.name as u64;
    }
}

/// Fails the build with `message` unless `condition` holds.
///
/// # Panics
/// If it does not.
#[track_caller]
pub const fn require(condition: bool, message: &str) {
    assert!(condition, "{}", message);
}

/// The texts are compared too, so that two crates with one hash cannot cause a false error.
const fn same(a: &Descriptor, b: &Descriptor) -> bool {
    a.site.number == b.site.number
        && a.site.krate == b.site.krate
        && a.name.as_bytes().eq_ignore_ascii_case(b.name.as_bytes())
        && a.module.as_bytes().eq_ignore_ascii_case(b.module.as_bytes())
}

const fn lists(mut edges: &[NodeRef], target: &Descriptor) -> bool {
    while let [edge, rest @ ..] = edges {
        if same(edge.get(), target) {
            return true;
        }
        edges = rest;
    }
    false
}

#[rustfmt::skip]
const fn later_phase(node: &Descriptor, target: &Descriptor, wanted: bool) -> Message {
    let (early, late) = (node.phase.name(), target.phase.name());
    let verb = if wanted { "wants" } else { "depends on" };
    let or_earlier = if node.phase as u8 == 0 { "" } else { " or earlier" };
    Message::of(&[
        "`", node.name, "` (", early, ") ", verb, " `", target.name, "`, which starts later (", late,
        ")\nhelp: move `", target.name, "` to ", early, or_earlier, ", or `", node.name, "` to ", late,
    ])
}

#[rustfmt::skip]
const fn in_both_lists(node: &Descriptor, target: &Descriptor) -> Message {
    Message::of(&[
        "`", node.name, "` lists `", target.name, "` in both `depends_on` and `wants`",
        "\nhelp: keep it in `depends_on` if `", node.name, "` cannot work without it, else in `wants`",
    ])
}

#[rustfmt::skip]
const fn mandatory_on_optional(node: &Descriptor, target: &Descriptor, listed: bool) -> Message {
    let context = if target.constructed { "" } else { "Context" };
    let mut message = Message::of(&[
        "`", node.name, "` is mandatory but depends on `", target.name, "`, which is optional",
    ]);
    if listed {
        message.push(&["\nhelp: move `", target.name, "` to `wants` and read it with `cx.maybe`"]);
    } else {
        message.push(&["\nhelp: take a `kernel::Wanted<", value_name(target), context, ">`"]);
    }
    if node.per.is_none() {
        message.push(&[", or make `", node.name, "` optional too"]);
    }
    message
}

#[rustfmt::skip]
const fn would_outlive(node: &Descriptor, target: &Descriptor, wanted: bool) -> Message {
    let verb = if wanted { "wants" } else { "depends on" };
    let form = if node.constructed { "" } else { "write it in the constructor form, and there " };
    let depend = if wanted { "depend on it and " } else { "" };
    let mut message = Message::of(&[
        "`", node.name, "` ", verb, " `", target.name, "`, which is `restart`, and would be left ",
        "with a dead value\nhelp: ", form, depend, "add `restart` to `", node.name, "`",
    ]);
    if !matches!(value_name(target).as_bytes(), b"()") {
        message.push(&[", or take a `kernel::Wanted<", value_name(target), ">`"]);
    }
    message
}

/// The type under which a dependent takes `node`.
const fn value_name(node: &Descriptor) -> &'static str {
    match node.provides {
        Some(name) => name,
        None => node.name,
    }
}

#[rustfmt::skip]
const fn marked_function(node: &Descriptor, target: &Descriptor) -> Message {
    Message::of(&[
        "`", node.name, "` cannot depend on `", target.name, "`, which is a marked function",
        "\nhelp: work that must end before `", node.name, "` starts is a `#[subsystem] fn` that ",
        "returns nothing",
    ])
}

#[rustfmt::skip]
const fn always_present(node: &Descriptor, target: &Descriptor) -> Message {
    Message::of(&[
        "`", node.name, "` wants `", target.name, "`, which is not a subsystem",
        "\nhelp: a config or an input is never absent; take an `Arc<", target.name, ">`",
    ])
}
