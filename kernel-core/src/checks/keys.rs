//! The rules of `per`.

use super::message::Message;
use super::same;
use crate::{Descriptor, Edge};

/// Refuses an edge from outside a key to something that exists once for each.
#[track_caller]
#[rustfmt::skip]
pub(super) const fn check_edge(node: &Descriptor, target: &Descriptor) {
    let Some(set) = target.per else { return };
    let key = set.get().name;
    let mut message = Message::of(&["`", node.name, "` "]);
    match node.per {
        // A key whose own declaration has an error has no name.
        _ if key.is_empty() => return,
        Some(own) if same(own.get(), set.get()) || own.get().name.is_empty() => return,
        Some(own) => message.push(&["is per `", own.get().name, "`"]),
        None => message.push(&["exists once"]),
    }
    message.push(&[
        ", but depends on `", target.name, "`, which exists for each `", key, "`",
        "\nhelp: take a `kernel::Keyed<", key, ">` and open a key, or add `per = ", key,
        "` to `", node.name, "`",
    ]);
    message.fail()
}

/// Refuses a subsystem with `per` that has a part in a group, which only its types can tell.
///
/// # Panics
/// If it has.
#[track_caller]
#[rustfmt::skip]
pub const fn check_member(node: &Descriptor) {
    let Some(set) = node.per else { return };
    let key = set.get().name;
    if let [group, ..] = node.contributed_by_marks {
        Message::of(&[
            "`", node.name, "` exists for each `", key, "`, so it cannot contribute a `", group.name,
            "`\nhelp: contribute from a function without `per` that takes a `kernel::Keyed<", key, ">`",
        ]).fail();
    }
    let mut parameters = node.parameters;
    while let [edge, rest @ ..] = parameters {
        if let Edge::Collects(_) = edge {
            Message::of(&[
                "`", node.name, "` exists for each `", key, "`, so it cannot collect a group",
                "\nhelp: collect it in a subsystem without `per`, and depend on that",
            ]).fail();
        }
        parameters = rest;
    }
}
