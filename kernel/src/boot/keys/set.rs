//! The subsystem that stands for all the keys of one type. While it runs they may open, and its stop
//! closes them, which gives them their place in the kernel's order.

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Weak};

use anyhow::{anyhow, ensure};
use kernel_config::internal::Entries;
use kernel_core::machine::Reserve;
use kernel_core::{Descriptor, Key, NodeRef, Phase};
use tokio::time::{Instant, timeout_at};

use super::index::Index;
use super::table::{Table, TableSpec};
use crate::boot::state::graph::{Graph, Template};
use crate::boot::state::key::KeySet;
use crate::boot::state::settings::after;
use crate::boot::subsystem::env::HookEnv;
use crate::boot::subsystem::hooks::{ConstructedHooks, Form, StopTakes, SubsystemHooks, Supplied};
use crate::boot::{CANCEL_GRACE, Running};
use crate::context::Value;
use crate::error::Stage;
use crate::scope::TaskSpec;

/// The descriptor of the set of `K`.
pub const fn key_set<K: Key>(name: &'static str, module: &'static str) -> Descriptor {
    Descriptor {
        name,
        module,
        phase: Phase::Services,
        constructed: true,
        is_key_set: true,
        on_demand: K::ENTRIES.is_none(),
        depends_on: const { &K::ENTRIES }.as_slice(),
        context: TypeId::of::<Set>,
        hooks: || {
            const {
                &SubsystemHooks(Form::Constructed(ConstructedHooks {
                    construct: |env| Box::pin(std::future::ready(start(&env))),
                    stop,
                    stop_takes: StopTakes::Clone,
                    needs_drop: false,
                    type_name: type_name::<Set>,
                    rules: || (None, None),
                    key_set: Some(|kernel, set, supplied| {
                        let index = Box::new(HashMap::<Arc<K::Id>, usize>::new());
                        table(kernel, set, supplied, (K::VALUE, K::ENTRIES), index)
                    }),
                }))
            }
        },
        ..Descriptor::BLANK
    }
}

/// The value of a set. Its table outlives it, since those that hold a `Keyed` do.
struct Set {
    kernel: Weak<Graph>,
    index: usize,
}

/// Gives each set of the kernel its table. The configs must be in their slots.
pub(crate) fn add_sets(kernel: &Arc<Graph>, supplied: &Supplied) {
    let table = |index| match Form::of(kernel.unit(index).descriptor) {
        Form::Constructed(hooks) => Some((index, hooks.key_set?(kernel, index, supplied))),
        Form::Long(_) => None,
    };
    let sets = kernel.shape.subsystems().filter(|&index| kernel.unit(index).descriptor.is_key_set);
    kernel.key_sets.get_or_init(|| sets.filter_map(table).collect());
}

fn table(
    kernel: &Arc<Graph>,
    set: usize,
    supplied: &Supplied,
    (value, entries): (NodeRef, Option<NodeRef>),
    index: Box<dyn Index>,
) -> Arc<dyn KeySet> {
    let plan = kernel.plan.template(set).expect("every set has a template").clone();
    let value_index = plan.index_of(value.get());
    let supplied =
        supplied.iter().filter_map(|(node, value)| Some((plan.index_of(node)?, value.clone())));
    let entries = entries.map(|node| {
        let value = kernel.plan.index_of(node.get()).and_then(|index| kernel.slots.get(index));
        value.and_then(|value| value.downcast_ref::<Entries>().cloned())
    });
    let spec = TableSpec {
        supplied: supplied.filter(|&(index, _)| Some(index) != value_index).collect(),
        template: Template::new(plan, kernel.settings.clone()),
        from_config: entries.is_some(),
        limits: kernel.settings.key_limits.get(kernel.name(set)).copied().unwrap_or_default(),
        set,
        value_index,
        index,
    };
    let table = Table::new(kernel, spec);
    if let Some(entries) = entries.flatten() {
        table.follow(entries, &kernel.handle);
    }
    table
}

fn start(env: &HookEnv) -> crate::Result<()> {
    let set = Set { kernel: Arc::downgrade(&env.graph), index: env.index };
    ensure!(env.install(Arc::new(set)), "its stop has begun");
    let table = Table::of(&env.graph, env.index);
    table.resume();

    let task = async move { table.keep_time().await };
    let spec = TaskSpec {
        name: "keys".into(),
        location: Location::caller(),
        bindings: env.task_bindings(),
        span: env.graph.span(env.index),
    };
    env.epoch.lasting().spawn(spec, task, drop);
    Ok(())
}

fn stop(set: Value) -> Running {
    Box::pin(async move {
        let Set { kernel, index } =
            set.downcast_ref().expect("a slot holds a value of its own type");
        let Some(kernel) = kernel.upgrade() else { return Ok(()) };
        let (now, limit) =
            (Instant::now(), kernel.settings.limit(kernel.unit(*index).descriptor, Stage::Stop));
        let time = kernel.fit(after(now, limit), Reserve::step_end) - now;
        // A little before its own deadline, so that each key can still say how it ended.
        let cutoff = now + time - (time / 20).min(CANCEL_GRACE);
        let table = Table::of(&kernel, *index);
        let openings = table.suspend(cutoff);
        let mut failures = Vec::new();
        for opening in openings {
            failures.extend(opening.closed.wait().await.clone());
        }
        // A key tells of its end just before its task leaves the tree.
        let _ = timeout_at(cutoff.min(kernel.grace()), table.owner.drained()).await;
        match &failures[..] {
            [] => Ok(()),
            [only] => Err(anyhow!("{only}")),
            [first, ..] => {
                Err(anyhow!("{} keys did not close cleanly; the first: {first}", failures.len()))
            }
        }
    })
}
