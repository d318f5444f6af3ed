//! Everything before the first hook: the plan, the companions and the configs.

use std::panic::Location;
use std::sync::Arc;

use kernel_scope::internal::problem;
use tracing::Span;

use super::load::Loaded;
use super::setup::Guards;
use super::{Builder, Companion};
use crate::boot::state::graph::Graph;
use crate::boot::state::handle::Handle;
use crate::context::Bindings;
use crate::error::{Cause, ErrorKind, KernelError};
use crate::event::EventKind;
use crate::scope::{Owner, TaskEnd, TaskSpec};

/// `guards` receives those of the setups, which must outlast the events of a failure too.
pub(super) fn prepare(
    mut builder: Builder,
    companions: &Owner,
    guards: &mut Guards,
) -> Result<Arc<Graph>, KernelError> {
    let handle = builder.handle();
    let (mut builder, loaded) = match builder.loaded.take() {
        Some(loaded) => (builder, loaded),
        None => {
            let snapshot = builder.sources.read();
            builder.load(&snapshot)
        }
    };
    *guards = std::mem::take(&mut builder.guards);
    let Loaded { plan, configs } = loaded?;
    handle.shared.plan.get_or_init(|| plan.clone());
    handle.update_health(|health| health.adopt(&plan));
    let (schedule, policy) = (builder.settings.schedule, builder.settings.policy);
    handle.emit(EventKind::Planned { plan: plan.clone(), schedule, policy });

    for companion in std::mem::take(&mut builder.companions) {
        accompany(companion, &handle, companions)?;
    }

    let configs = configs?;
    handle.shared.reloader.get_or_init(|| configs.reloader);
    if !configs.files.is_empty() {
        let files: Vec<String> = configs.files.iter().map(|path| format!("{path:?}")).collect();
        handle.log(tracing::Level::INFO, format!("read config from {}", files.join(", ")));
    }
    for message in configs.warnings {
        handle.emit(EventKind::ConfigWarning { message });
    }
    handle.emit(EventKind::ConfigResolved);

    let graph = Graph::new(handle, builder.settings, plan.clone());
    for (node, value) in configs.values.into_iter().chain(builder.supplied.iter().cloned()) {
        if let Some(index) = plan.index_of(node) {
            graph.slots.fill(index, value);
        }
    }
    crate::boot::keys::add_sets(&graph, &builder.supplied);
    graph.handle.shared.graph.get_or_init(|| Arc::downgrade(&graph));
    if let Some(shared) = builder.main.graph {
        shared.get_or_init(|| Arc::downgrade(&graph));
    }
    Ok(graph)
}

fn accompany(companion: Companion, handle: &Handle, owner: &Owner) -> Result<(), KernelError> {
    let Companion { name, set_up } = companion;
    let task = set_up(handle.clone());
    let task = task.map_err(|error| KernelError::new(ErrorKind::Platform, error))?;
    let spec = TaskSpec {
        name: name.into(),
        location: Location::caller(),
        bindings: Bindings::default(),
        span: Span::current(),
    };
    owner.spawn(spec, task, move |end| {
        if let TaskEnd::Panicked(payload) = end {
            problem!(target: "kernel", ERROR, "task `{name}` {}", Cause::panic(&*payload));
        }
    });
    Ok(())
}
