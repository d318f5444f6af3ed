//! The builder's choices that the running kernel consults.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use kernel_core::Descriptor;
use kernel_core::machine::KeyLimits;
use tokio::time::Instant;

use crate::boot::Running;
use crate::context::Value;
use crate::error::Stage;
use crate::{FailurePolicy, Schedule};

/// Lets the test kit step into hooks and tasks.
pub(crate) trait Interceptor: Send + Sync {
    /// Runs inside the hook, before the user's code. An `Err` is the hook's.
    fn before(&self, _subsystem: &'static str, _stage: Stage) -> Option<Running> {
        None
    }

    /// Replaces the hook's deadline.
    fn deadline(&self, _subsystem: &'static str, _stage: Stage) -> Option<Duration> {
        None
    }

    /// Wraps one call of a hook or a constructor.
    fn around_hook(&self, _subsystem: &'static str, _stage: Stage, hook: Running) -> Running {
        hook
    }

    /// Hears of the context of a subsystem in the long form.
    fn provided(&self, _subsystem: &'static str, _context: &Value) {}

    /// Hears of a task as it is spawned, and says whether it wants to wrap its runs.
    fn watches_task(
        &self,
        _subsystem: &'static str,
        _task: &str,
        _location: &'static Location<'static>,
    ) -> bool {
        false
    }

    /// Wraps one run of a task that it watches.
    fn around_run(&self, _periodic: bool, run: Running) -> Running {
        run
    }

    /// Completes if a periodic task that it watches is to run now, ahead of its time.
    fn wants_run(&self) -> Running {
        Box::pin(std::future::pending())
    }
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) policy: FailurePolicy,
    pub(crate) schedule: Schedule,
    pub(crate) init_timeout: Duration,
    pub(crate) start_timeout: Duration,
    pub(crate) stop_timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) drain_delay: Duration,
    /// The code has chosen the `drain_delay`, so no platform's default applies.
    #[cfg_attr(
        not(feature = "service"),
        allow(dead_code, reason = "only a service has that default")
    )]
    pub(crate) has_drain_delay: bool,
    /// The kernel runs under `main` or `main_job`.
    #[cfg_attr(
        not(feature = "service"),
        allow(dead_code, reason = "only a service has that default")
    )]
    pub(crate) owns_process: bool,
    /// The kernel runs under `main_job`.
    pub(crate) is_job: bool,
    #[cfg(feature = "http")]
    pub(crate) probes_on_web: bool,
    /// What the config sets for every subsystem, and for some by name.
    pub(crate) configured: Deadlines,
    pub(crate) configured_by_name: HashMap<&'static str, Deadlines>,
    /// In place of the system's.
    #[cfg(feature = "cron")]
    pub(crate) wall_clock: Option<Arc<dyn Fn() -> std::time::SystemTime + Send + Sync>>,
    /// By the name of the key's type.
    pub(crate) key_limits: HashMap<&'static str, KeyLimits>,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor>>,
}

/// The deadlines of one subsystem's hooks, where they are set.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(crate) struct Deadlines {
    /// The time for its `initialize`.
    pub(crate) init_timeout: Option<Duration>,
    /// The time for its constructor or its `start`.
    pub(crate) start_timeout: Option<Duration>,
    /// The time for its tasks to end, and again for its `stop`.
    pub(crate) stop_timeout: Option<Duration>,
}

impl Deadlines {
    /// These, and `other` where they are not set.
    #[cfg(feature = "service")]
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            init_timeout: self.init_timeout.or(other.init_timeout),
            start_timeout: self.start_timeout.or(other.start_timeout),
            stop_timeout: self.stop_timeout.or(other.stop_timeout),
        }
    }

    fn of(&self, stage: Stage) -> Option<Duration> {
        match stage {
            Stage::Initialize => self.init_timeout,
            Stage::Start => self.start_timeout,
            _ => self.stop_timeout,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: FailurePolicy::default(),
            schedule: Schedule::default(),
            init_timeout: Duration::from_secs(90),
            start_timeout: Duration::from_secs(90),
            stop_timeout: Self::DEFAULT_STOP_TIMEOUT,
            // Kubernetes kills a pod 30 s after SIGTERM.
            shutdown_timeout: Duration::from_secs(25),
            drain_delay: Duration::ZERO,
            has_drain_delay: false,
            owns_process: false,
            is_job: false,
            #[cfg(feature = "http")]
            probes_on_web: false,
            configured: Deadlines::default(),
            configured_by_name: HashMap::new(),
            #[cfg(feature = "cron")]
            wall_clock: None,
            key_limits: HashMap::new(),
            interceptors: Vec::new(),
        }
    }
}

impl Settings {
    pub(crate) const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(10);

    /// The time that `subsystem` has for `stage`. The most specific setting wins.
    pub(crate) fn limit(&self, subsystem: &Descriptor, stage: Stage) -> Duration {
        let injected = self.interceptors.iter().find_map(|i| i.deadline(subsystem.name, stage));
        let own = injected.or_else(|| self.own_limit(subsystem, stage));
        // The stop of a set is the shutdown of each of its keys.
        let own =
            own.or((subsystem.is_key_set && stage == Stage::Stop).then_some(self.shutdown_timeout));
        own.or(self.configured.of(stage)).unwrap_or(match stage {
            Stage::Initialize => self.init_timeout,
            Stage::Start => self.start_timeout,
            _ => self.stop_timeout,
        })
    }

    /// How long the close of a key waits for its leases.
    pub(crate) fn lease_timeout(&self) -> Duration {
        self.configured.stop_timeout.unwrap_or(self.stop_timeout)
    }

    /// What is set for this subsystem alone: by its own key, or else by its attribute.
    pub(crate) fn own_limit(&self, subsystem: &Descriptor, stage: Stage) -> Option<Duration> {
        let Descriptor { name, init_timeout, start_timeout, stop_timeout, .. } = *subsystem;
        let by_key = self.configured_by_name.get(name).and_then(|set| set.of(stage));
        by_key.or(Deadlines { init_timeout, start_timeout, stop_timeout }.of(stage))
    }
}

/// `from + wait`, without overflow: `Duration::MAX` is how people write "no deadline".
pub(crate) fn after(from: Instant, wait: Duration) -> Instant {
    kernel_core::machine::after(from.into_std(), wait).into()
}
