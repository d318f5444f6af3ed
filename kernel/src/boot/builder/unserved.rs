//! Finds routes that a plan would leave unserved.
//!
//! It goes by the names of types, since a `Router<S>` may have any `S`, and a program that lacks the
//! `http` feature makes the same mistake.

use anyhow::bail;
use kernel_core::{Group, Plan, Selection};

use crate::Result;

/// The type arguments of an axum router, or `None` for any other type.
fn router_arguments(group: Group) -> Option<&'static str> {
    let arguments = (group.type_name)().strip_prefix("axum::routing::Router")?;
    (arguments.is_empty() || arguments.starts_with('<')).then_some(arguments)
}

fn has_its_state(group: Group) -> bool {
    matches!(router_arguments(group), Some("" | "<()>"))
}

/// A job or a selection leaves the server out on purpose. The default plan does not.
pub(super) fn check_routers(plan: &Plan, selection: &Selection) -> Result<()> {
    let running = || plan.nodes().iter().filter(|node| node.runs()).map(|node| node.descriptor);
    // A collector that is replaced or switched off was not forgotten.
    let known = plan.known_subsystems().iter().filter(|node| !node.on_demand).copied();
    let planned = plan.nodes().iter().map(|node| node.descriptor);
    let collected: Vec<_> = known.chain(planned).flat_map(|node| node.collected()).collect();
    let has_server = running().flat_map(|node| node.collected()).any(has_its_state);
    if !has_server && (selection.for_job || !selection.roots.is_empty()) {
        return Ok(());
    }
    for node in running() {
        let routers = node.contributed().filter(|&group| router_arguments(group).is_some());
        let mut unserved = routers.filter(|it| collected.iter().all(|c| (c.id)() != (it.id)()));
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
