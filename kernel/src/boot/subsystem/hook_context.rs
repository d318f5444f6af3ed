//! What a hook is handed: `Init`, `Start` and `Stop`.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use kernel_core::Descriptor;

use super::spawner::Spawner;
use crate::Result;
use crate::boot::lock;
use crate::boot::state::graph::{Graph, State, Unit};
use crate::boot::state::handle::Handle;
use crate::boot::state::restart::Restart;
use crate::event::EventKind;
use crate::scope::Stopping;

/// One subsystem's untyped view of its kernel.
#[derive(Clone)]
pub(crate) struct HookEnv {
    pub(crate) graph: Arc<Graph>,
    pub(crate) index: usize,
}

/// The error by which a hook switches its subsystem off.
#[derive(Debug, thiserror::Error)]
#[error("disabled")]
pub(crate) struct Disabled;

impl HookEnv {
    pub(crate) fn unit(&self) -> &Unit {
        self.graph.unit(self.index)
    }

    /// The context of `node`, unless it is not planned or was removed.
    pub(crate) fn context(&self, node: &'static Descriptor) -> Option<&(dyn Any + Send + Sync)> {
        let index = self.graph.plan.index_of(node)?;
        self.graph.slots.get(index).map(|context| &**context)
    }

    pub(crate) fn contribute<T: Send + 'static>(&self, value: T) {
        lock(&self.unit().contributions).push(Box::new(value));
    }

    /// Takes every `T` from the contributors that started, in plan order.
    pub(crate) fn collect<T: Send + 'static>(&self) -> Vec<T> {
        let mut contributors = self.graph.plan.nodes()[self.index].collects_from.clone();
        contributors.sort_unstable();
        let units = contributors.into_iter().filter_map(|index| self.graph.try_unit(index));
        let mut values = Vec::new();
        for unit in units.filter(|unit| unit.state() == State::Started) {
            let mut offered = lock(&unit.contributions);
            for value in std::mem::take(&mut *offered) {
                match value.downcast::<T>() {
                    Ok(value) => values.push(*value),
                    Err(of_another_group) => offered.push(of_another_group),
                }
            }
        }
        values
    }

    pub(crate) fn disable(&self) -> crate::Error {
        Disabled.into()
    }

    pub(crate) fn emit(&self, kind: EventKind) {
        self.graph.handle.emit(kind);
    }
}

macro_rules! hook_context {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name<S> {
            pub(crate) env: HookEnv,
            // A function pointer, so that the context is `Sync` even when `S` is not.
            subsystem: PhantomData<fn() -> S>,
        }

        impl<S> $name<S> {
            pub(crate) fn new(env: HookEnv) -> Self {
                Self { env, subsystem: PhantomData }
            }

            /// The subsystem's name in the plan.
            pub fn name(&self) -> &'static str {
                self.env.unit().descriptor.name
            }

            /// A handle to this kernel.
            pub fn handle(&self) -> Handle {
                self.env.graph.handle.clone()
            }
        }

        impl<S> fmt::Debug for $name<S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.name()).finish()
            }
        }
    };
}

hook_context! {
    /// What [`initialize`](crate::Lifecycle::initialize) can reach: the contexts in `depends_on`.
    Init
}
hook_context! {
    /// What [`start`](crate::Lifecycle::start) can reach: its dependencies, what it `wants`, and
    /// the means to spawn tasks.
    Start
}
hook_context! {
    /// What [`stop`](crate::Lifecycle::stop) and [`discard`](crate::Lifecycle::discard) can reach:
    /// the contexts in `depends_on`, which still run.
    Stop
}

impl<S> Start<S> {
    /// A cloneable means of spawning this subsystem's tasks after `start` has returned.
    pub fn spawner(&self) -> Spawner {
        Spawner::new(&self.env)
    }

    /// Fires when it is this subsystem's turn to stop.
    pub fn stopping(&self) -> Stopping {
        self.env.unit().tasks().stopping()
    }

    /// Spawns a task that is dropped when this subsystem stops. See [`Spawner::spawn`].
    #[track_caller]
    pub fn spawn(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        self.spawner().spawn(name, task);
    }

    /// Spawns a task that is given time to end. See [`Spawner::spawn_graceful`].
    #[track_caller]
    pub fn spawn_graceful<F>(
        &self,
        name: impl Into<Cow<'static, str>>,
        task: impl FnOnce(Stopping) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawner().spawn_graceful(name, task);
    }

    /// Runs blocking work on the blocking pool. See [`Spawner::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl FnOnce(Stopping) -> Result<()> + Send + 'static,
    ) {
        self.spawner().spawn_blocking(name, work);
    }

    /// Spawns a task that is restarted when it fails. See [`Spawner::spawn_supervised`].
    #[track_caller]
    pub fn spawn_supervised<F>(
        &self,
        name: impl Into<Cow<'static, str>>,
        restart: Restart,
        task: impl FnMut() -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawner().spawn_supervised(name, restart, task);
    }
}
