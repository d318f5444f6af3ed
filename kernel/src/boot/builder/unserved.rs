//! Finds routes that a plan would leave unserved, or serve without their layers.
//!
//! It goes by the names of types, since a `Router<S>` may have any `S`, and a program that lacks the
//! `http` feature makes the same mistake.

use std::collections::HashSet;

use anyhow::bail;
use kernel_core::{Descriptor, Group, Plan, Selection};

use crate::Result;
use crate::boot::subsystem::hooks::Form;

const ROUTER: &str = "axum::routing::Router";

/// The type arguments of an axum router, or `None` for any other type.
fn router_arguments(type_name: &str) -> Option<&str> {
    let arguments = type_name.strip_prefix(ROUTER)?;
    (arguments.is_empty() || arguments.starts_with('<')).then_some(arguments)
}

fn has_its_state(group: Group) -> bool {
    matches!(router_arguments((group.type_name)()), Some("" | "<()>"))
}

/// Whether the group's type is an `Option`, a `Vec` or the like, with `inner` in it.
fn wraps(group: Group, inner: &str) -> bool {
    let name = (group.type_name)();
    let is_standard =
        ["core::", "alloc::", "std::", "(", "["].iter().any(|it| name.starts_with(it));
    is_standard && name.split(|c| "<>()[]&,; ".contains(c)).any(|part| part == inner)
}

/// Call it with a group that nothing collects, in a plan that has a server.
fn check_unseen(name: &str, group: Group, runs: bool) -> Result<()> {
    let refuse_wrapper = |plain: &str| {
        bail!(
            "`{name}` contributes `{}`, which the server would ignore\n\
             help: return one plain `{plain}`; to add nothing, return `{plain}::new()`",
            group.name
        )
    };
    #[cfg(feature = "http")]
    {
        let layers = std::any::type_name::<crate::http::Layers>();
        if wraps(group, layers) {
            return refuse_wrapper("Layers");
        } else if runs && (group.type_name)() == layers {
            bail!(
                "`{name}` contributes `Layers`, which only `Web` applies, so the routes would be \
                 served without them\n\
                 help: serve them with `Web`, or add the layers to the router of your own server"
            );
        }
    }
    if runs && wraps(group, ROUTER) { refuse_wrapper("Router") } else { Ok(()) }
}

/// Finds a function whose value was meant for the server, and that nothing takes.
fn check_functions(plan: &Plan) -> Result<()> {
    let planned = plan.nodes().iter().map(|node| node.descriptor);
    let edges = (plan.known_subsystems().iter().copied().chain(planned))
        .flat_map(|node| node.dependencies().chain(node.wanted()));
    let taken: HashSet<_> = edges.map(|node| (node.context)()).collect();
    let is_selected = |node| plan.index_of(node).is_some_and(|at| plan.selected().contains(&at));
    // Each of these has a way to be used that needs no edge to it.
    let has_other_use = |node: &'static Descriptor| {
        node.on_demand || node.per.is_some() || !node.implements.is_empty() || is_selected(node)
    };
    (plan.known_subsystems().iter().copied())
        .filter(|node| node.provides.is_some() && !has_other_use(node))
        .filter(|function| !taken.contains(&(function.context)()))
        .try_for_each(refuse_if_for_server)
}

fn refuse_if_for_server(function: &Descriptor) -> Result<()> {
    let Form::Constructed(hooks) = Form::of(function) else { return Ok(()) };
    let type_name = (hooks.type_name)();
    let plain = match router_arguments(type_name) {
        Some(_) => "a `Router`",
        #[cfg(feature = "http")]
        None if type_name == std::any::type_name::<crate::http::Layers>() => "`Layers`",
        None => return Ok(()),
    };
    bail!(
        "`{}` provides {plain} that nothing takes, and the server uses only contributions\n\
         help: replace its `#[subsystem]` with `#[kernel::contribute]`; if it is for a job or for a \
         server of your own, add `on_demand`",
        function.name
    )
}

/// A job or a selection leaves the server out on purpose. The default plan does not.
pub(super) fn check_routers(plan: &Plan, selection: &Selection) -> Result<()> {
    let running = || plan.nodes().iter().filter(|node| node.runs()).map(|node| node.descriptor);
    // A collector that is replaced or switched off was not forgotten.
    let known = plan.known_subsystems().iter().filter(|node| !node.on_demand).copied();
    let planned = plan.nodes().iter().map(|node| node.descriptor);
    let collected: Vec<_> =
        known.clone().chain(planned).flat_map(|node| node.collected()).collect();
    let has_server = running().flat_map(|node| node.collected()).any(has_its_state);
    if !has_server && (selection.for_job || !selection.roots.is_empty()) {
        return Ok(());
    }
    let is_collected = |group: &Group| collected.iter().any(|it| (it.id)() == (group.id)());
    if has_server && !selection.for_job {
        check_functions(plan)?;
    }
    if has_server {
        // A selection of the server does not bring a contributor of the wrong type into the plan.
        for (node, runs) in running().map(|it| (it, true)).chain(known.map(|it| (it, false))) {
            let mut unseen = node.contributed().filter(|group| !is_collected(group));
            unseen.try_for_each(|group| check_unseen(node.name, group, runs))?;
        }
    }
    for node in running() {
        let routers =
            node.contributed().filter(|group| router_arguments((group.type_name)()).is_some());
        let mut unserved = routers.filter(|group| !is_collected(group));
        let Some(router) = unserved.next() else { continue };
        let (name, written) = (node.name, router.name);
        if !has_its_state(router) {
            bail!(
                "`{name}` contributes `{written}`, which cannot be served until it has its state\n\
                 help: end the router with `.with_state(..)`, and return a plain `Router`"
            );
        } else if has_server {
            bail!(
                "`{name}` contributes a `Router` of another version of axum than the server's\n\
                 help: depend on one version, which `cargo tree --duplicates` helps to find"
            );
        }
        let feature = if cfg!(feature = "http") { "" } else { "enable the feature `http`, and " };
        bail!(
            "`{name}` contributes a `Router`, but nothing serves it\n\
             help: {feature}add `.with::<kernel::http::Web>()` to the builder; to run without a \
             server, `select` what should run"
        );
    }
    Ok(())
}
