//! A collector that stays up while its contributors restart, as `Web` does.
//!
//! It is told of each new generation. To let go of a generation's values in time, it runs a task
//! among that generation's inbound ones, which end before any other.

use std::borrow::Cow;
use std::panic::Location;
use std::sync::{Arc, Weak};

use super::env::HookEnv;
use crate::Result;
use crate::boot::lock;
use crate::boot::state::epoch::Access;
use crate::context::{Bindings, Viewer};
use crate::scope::{Owner, Stopping, TaskSpec};

pub(crate) trait LiveCollector: Send + Sync + 'static {
    /// Takes the values of these contributors, in place of any that they gave before. An error
    /// fails the start that is under way: the collector's at first, and later a contributor's.
    fn collect_from(&self, contributors: &[HookEnv]) -> Result<()>;
}

#[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only `Web` is a live collector"))]
impl HookEnv {
    /// Gives `collector` the contributors that run now, and each later generation while it lives.
    pub(crate) fn collect_live(&self, collector: &Arc<impl LiveCollector>) -> Result<()> {
        let (graph, weak) = (&self.graph, Arc::downgrade(collector) as Weak<dyn LiveCollector>);
        // Under this lock, a contributor is either built already or has yet to see the collector.
        let mut collectors = lock(&graph.live_collectors);
        collectors.push((self.index, Box::new(weak)));
        let running: Vec<_> = (graph.plan.nodes()[self.index].collects_from.iter())
            .filter_map(|&index| {
                Some(HookEnv::new(graph.clone(), index, graph.try_unit(index)?.epoch()))
            })
            .filter(|contributor| {
                matches!(contributor.epoch.access(), Access::Built | Access::Offered)
            })
            .collect();
        drop(collectors);
        collector.collect_from(&running)
    }

    /// Once it is true, a later generation may have been offered already.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.epoch.access() >= Access::Withdrawn
    }

    /// Takes every `T` that this generation has contributed.
    pub(crate) fn take_contributions<T: Send + 'static>(&self) -> Vec<T> {
        self.epoch.cells::<T>(false).iter().filter_map(|cell| lock(cell).take()).collect()
    }

    /// What this subsystem's tasks see.
    pub(crate) fn task_bindings(&self) -> Bindings {
        self.graph.view(Viewer::Task(self.index))
    }

    /// Above the work that comes to this generation from outside.
    pub(crate) fn inbound(&self) -> &Owner {
        self.epoch.inbound()
    }

    /// How long a drain of this subsystem may take, if it begins now.
    pub(crate) fn time_to_drain(&self) -> std::time::Duration {
        let limit = self.graph.settings.limit(self.unit().descriptor, crate::Stage::Drain);
        self.graph.reserve().map_or(limit, |it| limit.min(it.drain_end() - it.now))
    }

    /// Spawns a task that is asked to end, and awaited, before this generation's own tasks are.
    #[track_caller]
    pub(crate) fn spawn_inbound<F: Future<Output = ()> + Send + 'static>(
        &self,
        name: &'static str,
        task: impl FnOnce(Stopping) -> F,
    ) {
        let spec = TaskSpec {
            name: Cow::Borrowed(name),
            location: Location::caller(),
            bindings: self.task_bindings(),
            span: self.graph.span(self.index),
        };
        self.inbound().spawn_graceful(spec, task, drop);
    }
}

/// Offers a generation that has just been built to the live collectors that already run.
pub(crate) fn offer(contributor: &HookEnv) -> Result<()> {
    let (graph, known) = (&contributor.graph, lock(&contributor.graph.live_collectors));
    if !contributor.epoch.advance(Access::Built) {
        return Ok(());
    }
    let collectors: Vec<Arc<dyn LiveCollector>> = (known.iter())
        .filter(|(index, _)| graph.plan.nodes()[*index].collects_from.contains(&contributor.index))
        .filter_map(|(_, collector)| collector.downcast_ref::<Weak<dyn LiveCollector>>()?.upgrade())
        .collect();
    drop(known);
    let contributors = std::slice::from_ref(contributor);
    collectors.iter().try_for_each(|collector| collector.collect_from(contributors))
}
