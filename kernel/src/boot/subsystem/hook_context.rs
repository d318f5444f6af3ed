//! What a hook is handed: `Init`, `Start` and `Stop`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use super::env::HookEnv;
use super::spawner::Spawner;
use super::task_builder::TaskBuilder;
use crate::Restart;
use crate::Result;
use crate::boot::state::handle::Handle;
use crate::scope::Stopping;

/// The error by which a hook switches its subsystem off.
#[derive(Debug, thiserror::Error)]
#[error("disabled")]
pub(crate) struct Disabled;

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
                self.env.name()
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
    /// What [`start`](crate::Lifecycle::start) or a constructor can reach: its dependencies, what it
    /// `wants`, and the means to spawn tasks.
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
        self.env.epoch.tasks().stopping()
    }

    /// Describes a task: whether it restarts or repeats, where it runs and when it ends.
    #[track_caller]
    pub fn task(&self, name: impl Into<Cow<'static, str>>) -> TaskBuilder {
        self.spawner().task(name)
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
