//! Describes a kernel before it boots.

pub(crate) mod app;
mod configure;
mod deadlines;
mod implement;
mod launch;
pub(crate) mod load;
pub(crate) mod main_options;
mod prepare;
#[cfg(feature = "schema")]
mod reference;
mod select;
pub(crate) mod setup;
mod unserved;
#[cfg(feature = "watch")]
mod watch;

use std::any::Any;
use std::fmt;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernel_core::{Descriptor, Selection};

use self::load::{BuiltIn, Loaded};
use self::main_options::MainOptions;
use self::setup::{Guards, Setup};
use crate::boot::BoxFuture;
use crate::boot::journal::Listener;
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::{Interceptor, Settings};
use crate::config::Sources;
use crate::error::KernelError;
use crate::event::Event;
use crate::{FailurePolicy, Schedule};

/// The entry point: [`Kernel::builder`], or `Kernel::service` with the `service` feature.
#[derive(Debug)]
#[non_exhaustive]
pub struct Kernel;

impl Kernel {
    /// A kernel of everything registered that is not `on_demand`, with no config sources.
    ///
    /// ```no_run
    /// use kernel::prelude::*;
    ///
    /// fn main() -> ExitCode {
    ///     Kernel::builder().config_file("shop.toml").env_prefix("SHOP").main()
    /// }
    /// ```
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
            built_in: Vec::new(),
            setups: Vec::new(),
            guards: Guards::default(),
            loaded: None,
            systemd: None,
            probes_address: Arc::default(),
        }
    }
}

/// Describes one kernel. End with [`main`](Self::main), [`main_job`](Self::main_job),
/// [`run`](Self::run) or [`boot`](Self::boot).
///
/// All state belongs to that kernel, so many can run at once in one process.
///
/// ```no_run
/// use std::time::Duration;
/// use kernel::prelude::*;
/// use kernel::{FailurePolicy, Schedule};
///
/// fn main() -> ExitCode {
///     Kernel::builder()
///         .schedule(Schedule::Eager)
///         .policy(FailurePolicy::Degrade)
///         .start_timeout(Duration::from_secs(30))
///         .drain_delay(Duration::from_secs(5))
///         .shutdown_timeout(Duration::from_secs(55))
///         .main()
/// }
/// ```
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
    pub(crate) built_in: Vec<BuiltIn>,
    pub(crate) guards: Guards,
    /// Set where `main` has loaded the plan and the config ahead of the boot.
    pub(crate) loaded: Option<Result<Loaded, KernelError>>,
    /// Whether the listener that reports to systemd, once added, is to do so.
    #[allow(dead_code, reason = "used by the `systemd` feature")]
    pub(crate) systemd: Option<Arc<AtomicBool>>,
    /// Where the config moves the listener of `probes`.
    #[allow(dead_code, reason = "used by the `http` feature")]
    pub(crate) probes_address: Arc<Mutex<Option<String>>>,
    setups: Vec<Setup>,
    catalogue: Option<Vec<&'static Descriptor>>,
}

/// An adapter's task, which lives from before the first hook until the end of the shutdown.
pub(crate) struct Companion {
    pub(crate) name: &'static str,
    pub(crate) set_up: Box<dyn FnOnce(Handle) -> crate::Result<BoxFuture<'static, ()>> + Send>,
}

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
    ///
    /// # Time that is kept back
    /// Subsystems that hang cannot use up the time of those after them. A *share* is 500 ms, or a
    /// fifth of a timeout under 2.5 s.
    ///
    /// - One share is kept back for each subsystem that has yet to stop, up to a fifth of the
    ///   timeout; that cap is no less than 2.5 shares and no more than 10. The drain delay and every
    ///   wait before end early enough to leave it.
    /// - Each wait for tasks and each last hook gets at least one share, up to the very end.
    /// - If so many hang that the shares no longer fit one after another, the next subsystem begins
    ///   to stop before the last has finished. By default that can happen only in the last three
    ///   seconds.
    ///
    /// Code that never yields gets up to one more second, is reported, and is left behind. That needs
    /// a free worker thread; only `main` also ends the process when there is none.
    ///
    /// # Values
    /// A clone of a subsystem's `Arc` that is still held in its turn to stop is waited for, and then
    /// reported as [`Leaked`](crate::event::EventKind::Leaked). The wait is 100 ms, or up to a second
    /// for a restart or a `stop` that takes `self`; that `stop` then fails.
    ///
    /// Constructed values, contributions and contexts are dropped off the runtime's workers, and a
    /// destructor that panics or outlasts the deadline is a failure. So are configs and inputs, unless
    /// an `App` still holds them. A destructor that is stuck keeps only its own thread.
    pub fn shutdown_timeout(mut self, limit: Duration) -> Self {
        self.settings.shutdown_timeout = limit;
        self
    }

    /// How long a ready kernel goes on serving after it reports not ready, so that a load balancer
    /// can notice. Default: none, except for a service that has `Web` and runs under `main` in
    /// Kubernetes. There it is 5 s, or a fifth of the `shutdown_timeout` if that is less.
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.settings.drain_delay = delay;
        self.settings.has_drain_delay = true;
        self
    }

    /// Replaces the clock that cron tasks read, so that a test can choose the date. Without this,
    /// paused time already moves their clock, from today's date. Needs the `cron` feature.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> kernel::Result<()> {
    /// let new_year = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_767_225_600);
    /// let began = tokio::time::Instant::now();
    /// let builder = kernel::Kernel::builder().wall_clock(move || new_year + began.elapsed());
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "cron")]
    pub fn wall_clock(
        mut self,
        now: impl Fn() -> std::time::SystemTime + Send + Sync + 'static,
    ) -> Self {
        self.settings.wall_clock = Some(Arc::new(now));
        self
    }

    /// Adjusts the multi-threaded runtime that [`main`](Self::main) builds.
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// Kernel::builder()
    ///     .runtime(|runtime| {
    ///         runtime.worker_threads(2).thread_name("shop");
    ///     })
    ///     .main();
    /// ```
    pub fn runtime(
        mut self,
        configure: impl FnOnce(&mut tokio::runtime::Builder) + Send + 'static,
    ) -> Self {
        self.main.runtime.push(Box::new(configure));
        self
    }

    /// Calls `listener` with every event, in order. It runs on a thread of its own, and the kernel
    /// waits for it only briefly: one that is slow falls behind, and past 16,384 events
    /// [misses the oldest](Handle::dropped_events). The wait is up to 100 ms, which keeps a prompt
    /// listener in step, and up to a second at readiness and at the end. The kernel's own log lines
    /// are written likewise. A line that a hook or a task logs is written there.
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// use kernel::event::EventKind;
    ///
    /// Kernel::builder()
    ///     .on_event(|event| {
    ///         if let EventKind::Ready = event.kind() {
    ///             println!("ready after {:?}", event.at());
    ///         }
    ///     })
    ///     .main();
    /// ```
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// The handle of the kernel that this will boot.
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// let builder = Kernel::builder();
    /// let handle = builder.handle();
    /// std::thread::spawn(move || {
    ///     let _ = std::io::stdin().read_line(&mut String::new());
    ///     handle.request_shutdown();
    /// });
    /// builder.main();
    /// ```
    pub fn handle(&self) -> Handle {
        self.handle.clone()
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

    pub(crate) fn has_companion(&self, name: &str) -> bool {
        self.companions.iter().any(|companion| companion.name == name)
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

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("policy", &self.settings.policy)
            .field("schedule", &self.settings.schedule)
            .finish_non_exhaustive()
    }
}
