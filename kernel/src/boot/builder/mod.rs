//! Describes a kernel before it boots.

pub(crate) mod app;
mod configure;
mod driver;
mod implement;
mod prepare;

use std::any::Any;
use std::fmt;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::{Descriptor, Input, Kind, Node, Optional, Plan, Replacement, Selection, Target};

use crate::boot::BoxFuture;
use crate::boot::journal::Listener;
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::{Interceptor, Settings};
use crate::config::{self, Origins, Resolved, Sources};
use crate::error::{ErrorKind, KernelError};
use crate::event::Event;
use crate::policy::{FailurePolicy, Schedule};

/// The entry point: [`Kernel::builder`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Kernel;

impl Kernel {
    /// A kernel of everything registered that is not `on_demand`, with no config sources.
    pub fn builder() -> Builder {
        Builder {
            handle: Handle::new(),
            settings: Settings::default(),
            sources: Sources::default(),
            selection: Selection::default(),
            catalogue: None,
            supplied: Vec::new(),
            listeners: Vec::new(),
            companions: Vec::new(),
            main: MainOptions::default(),
        }
    }
}

/// Describes one kernel. End with [`main`](Self::main), [`run`](Self::run) or
/// [`boot`](Self::boot).
///
/// All state belongs to that kernel, so many can run at once in one process.
#[must_use = "a builder does nothing until `main`, `run` or `boot`"]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(crate) sources: Sources,
    pub(crate) handle: Handle,
    pub(crate) supplied: Vec<(&'static Descriptor, Arc<dyn Any + Send + Sync>)>,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) companions: Vec<Companion>,
    pub(crate) main: MainOptions,
    pub(crate) selection: Selection,
    catalogue: Option<Vec<&'static Descriptor>>,
}

/// An adapter's task, which lives from before the config until the end of the shutdown.
pub(crate) struct Companion {
    pub(crate) name: &'static str,
    pub(crate) set_up: Box<dyn FnOnce(Handle) -> crate::Result<BoxFuture<'static, ()>> + Send>,
}

/// What only `main` uses.
#[derive(Default)]
pub(crate) struct MainOptions {
    pub(crate) runtime: Vec<ConfigureRuntime>,
    pub(crate) instead: Option<Instead>,
}

type ConfigureRuntime = Box<dyn FnOnce(&mut tokio::runtime::Builder) + Send>;
type Instead = Box<dyn FnOnce(&Builder) -> ExitCode + Send>;

impl Builder {
    /// What the failure of an optional subsystem does. Default: [`FailurePolicy::FailFast`].
    pub fn policy(mut self, policy: FailurePolicy) -> Self {
        self.settings.policy = policy;
        self
    }

    /// How the subsystems of a phase share time. Default: [`Schedule::Rounds`].
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.settings.schedule = schedule;
        self
    }

    /// Boots only the selected roots and what they depend on, want or collect from. Call it once
    /// for each root.
    pub fn select<S: Node>(mut self) -> Self {
        self.selection.roots.push(Target::Node(S::DESCRIPTOR.get()));
        self
    }

    /// [`select`](Self::select) by name, in any letter case. An unknown one is an error of the
    /// plan.
    pub fn select_named(mut self, name: impl Into<String>) -> Self {
        self.selection.roots.push(Target::Named(name.into()));
        self
    }

    /// Leaves out an optional subsystem and everything that `depends_on` it.
    pub fn without<S: Optional + Node>(mut self) -> Self {
        self.selection.without.push(Target::Node(S::DESCRIPTOR.get()));
        self
    }

    /// [`without`](Self::without) by name, in any letter case. An unknown or mandatory one is an
    /// error of the plan.
    pub fn without_named(mut self, name: impl Into<String>) -> Self {
        self.selection.without.push(Target::Named(name.into()));
        self
    }

    /// Makes it an error of the plan if no subsystem of this name was linked in.
    ///
    /// A crate that is named only in `Cargo.toml` registers nothing, and nothing else would say so.
    pub fn expect_subsystem(mut self, name: impl Into<String>) -> Self {
        self.selection.expected.push(name.into());
        self
    }

    /// Supplies a config or a subsystem's context, so that the real one never runs. Under
    /// [`select`](Self::select), neither does what only it needed. The last value of a type counts.
    pub fn replace<C: Replacement>(mut self, value: C) -> Self {
        let node = C::REPLACES.get();
        self.selection.replaced.push(node);
        self.supplied.retain(|(earlier, _)| !std::ptr::eq(*earlier, node));
        self.supplied.push((node, Arc::new(value)));
        self
    }

    /// Supplies the value of an [`#[input]`](macro@crate::input).
    pub fn input<I: Input>(self, value: I) -> Self {
        self.replace(value)
    }

    /// The deadline of each `initialize` whose subsystem names none. Default: 90 s.
    pub fn init_timeout(mut self, limit: Duration) -> Self {
        self.settings.init_timeout = limit;
        self
    }

    /// The deadline of each `start` whose subsystem names none. Default: 90 s.
    pub fn start_timeout(mut self, limit: Duration) -> Self {
        self.settings.start_timeout = limit;
        self
    }

    /// The time for a subsystem's tasks to end, and again for its `stop`, unless it names its own.
    /// Default: 10 s.
    pub fn stop_timeout(mut self, limit: Duration) -> Self {
        self.settings.stop_timeout = limit;
        self
    }

    /// The deadline of the whole shutdown, drain delay included. It cuts every other deadline
    /// short, and hooks that it leaves no time for are reported and not run. Default: 25 s.
    pub fn shutdown_timeout(mut self, limit: Duration) -> Self {
        self.settings.shutdown_timeout = limit;
        self
    }

    /// How long a ready kernel goes on serving after it reports not ready, so that a load balancer
    /// can notice. Default: none.
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.settings.drain_delay = delay;
        self
    }

    /// Adjusts the multi-threaded runtime that [`main`](Self::main) builds.
    pub fn runtime(
        mut self,
        configure: impl FnOnce(&mut tokio::runtime::Builder) + Send + 'static,
    ) -> Self {
        self.main.runtime.push(Box::new(configure));
        self
    }

    /// Calls `listener` with every event, in order. It runs on a thread of its own, and the kernel
    /// waits for it only briefly: one that is slow falls behind, and past 16,384 events
    /// [misses the oldest](Handle::dropped_events).
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// The handle of the kernel that this will boot.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// What would boot, and in which order. Runs no user code.
    ///
    /// # Errors
    /// A mistake that only the whole program shows, such as two subsystems of one name.
    pub fn plan(&self) -> Result<Plan, KernelError> {
        let plan = match &self.catalogue {
            Some(catalogue) => Plan::build(catalogue, &self.selection),
            None => Plan::build(&kernel_core::registered(), &self.selection),
        };
        plan.map_err(|error| KernelError::new(ErrorKind::Plan, error))
    }

    /// Makes the plan and resolves its configs, but initializes nothing. Gives the source of each
    /// key, and logs what a boot would warn about.
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan), or every mistake in the configs.
    pub fn check(&self) -> Result<Origins, KernelError> {
        let resolved = self.resolve(&self.plan()?)?;
        for warning in &resolved.warnings {
            tracing::warn!(target: "kernel", "{warning}");
        }
        Ok(resolved.origins)
    }

    /// Gives values in the order of [`configs_to_resolve`].
    pub(crate) fn resolve(&self, plan: &Plan) -> Result<Resolved, KernelError> {
        let wanted: Vec<_> = configs_to_resolve(plan).map(|(_, config)| config).collect();
        config::resolve(&self.sources, &wanted, plan.known_configs())
            .map_err(|error| KernelError::new(ErrorKind::Config, error))
    }

    #[doc(hidden)]
    pub fn __catalogue(mut self, catalogue: Vec<&'static Descriptor>) -> Self {
        self.catalogue = Some(catalogue);
        self
    }
}

#[allow(dead_code, reason = "each is used by adapters behind some of the features")]
impl Builder {
    pub(crate) fn companion(
        mut self,
        name: &'static str,
        set_up: impl FnOnce(Handle) -> crate::Result<BoxFuture<'static, ()>> + Send + 'static,
    ) -> Self {
        self.companions.push(Companion { name, set_up: Box::new(set_up) });
        self
    }

    /// What `main` does in place of a boot.
    pub(crate) fn instead(
        mut self,
        job: impl FnOnce(&Builder) -> ExitCode + Send + 'static,
    ) -> Self {
        self.main.instead = Some(Box::new(job));
        self
    }

    pub(crate) fn interceptor(mut self, interceptor: Arc<dyn Interceptor>) -> Self {
        self.settings.interceptors.push(interceptor);
        self
    }
}

/// The configs that nobody supplied, with their plan indices.
pub(crate) fn configs_to_resolve(
    plan: &Plan,
) -> impl Iterator<Item = (usize, &'static Descriptor)> {
    let nodes = plan.nodes().iter().enumerate();
    nodes
        .filter(|(_, node)| node.descriptor.kind == Kind::Config && !node.replaced)
        .map(|(index, node)| (index, node.descriptor))
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("policy", &self.settings.policy)
            .field("schedule", &self.settings.schedule)
            .finish_non_exhaustive()
    }
}
