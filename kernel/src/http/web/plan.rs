//! What a plan must hold for `Web` to serve it.

use std::any::TypeId;

use anyhow::bail;
use axum::Router;
use kernel_core::{Descriptor, Node, Plan, Selection};

use super::{Layers, Web};
use crate::Result;

fn contributes<T: 'static>(node: &Descriptor) -> bool {
    node.contributed().any(|group| (group.id)() == TypeId::of::<T>())
}

fn is_left_out(plan: &Plan, node: &Descriptor) -> bool {
    plan.index_of(node).is_none() && plan.left_out().iter().any(|out| out.name() == node.name)
}

/// A process whose roles have no routes needs no port.
pub(super) fn every_router_is_left_out(plan: &Plan) -> bool {
    let mut known = plan.known_subsystems().iter();
    !plan.nodes().iter().any(|node| contributes::<Router>(node.descriptor))
        && known.any(|node| contributes::<Router>(node) && is_left_out(plan, node))
}

/// The index of the contributor of `Layers`.
pub(super) fn layers_from(plan: &Plan) -> Option<usize> {
    plan.nodes().iter().position(|node| contributes::<Layers>(node.descriptor))
}

/// Refuses a plan in which `Web` could serve a route without the layers that the program has.
pub(crate) fn check_layers(plan: &Plan, selection: &Selection) -> Result<()> {
    if plan.index_of(Web::DESCRIPTOR.get()).is_none() {
        return Ok(());
    }
    let is_asked_for = |node: &Descriptor| {
        let is_added = selection.added.iter().any(|added| std::ptr::eq(*added, node));
        !node.on_demand || is_added || plan.index_of(node).is_some() || is_left_out(plan, node)
    };
    let known = plan.known_subsystems().iter();
    let mut contributors = known.filter(|node| contributes::<Layers>(node) && is_asked_for(node));
    let Some(node) = contributors.next() else { return Ok(()) };
    let name = node.name;
    if let Some(second) = contributors.next() {
        bail!(
            "`{name}` and `{}` both contribute `Layers`, so their order is unknown\n\
             help: add every layer in one of them",
            second.name
        );
    }
    let decide_inside = "keep it in every plan, and let it choose which layers to add";
    let (problem, help) = if node.optional {
        ("is `optional`", "remove `optional`")
    } else if node.when.is_some() {
        ("has `when`", decide_inside)
    } else if plan.index_of(node).is_none_or(|index| plan.nodes()[index].replaced) {
        (
            "is replaced",
            "replace what it depends on, or move the layers to a subsystem of their own",
        )
    } else {
        return Ok(());
    };
    bail!(
        "`{name}` contributes `Layers` but {problem}, so `Web` could serve routes without them\n\
         help: {help}"
    )
}
