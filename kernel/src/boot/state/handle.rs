//! The cloneable handle, and the state that it shares with its kernel.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use kernel_core::Plan;
use tokio::sync::{SetOnce, watch};
use tokio::time::Instant;

use super::graph::Graph;
use super::inbox::{Inbox, Message};
use crate::boot::journal::Journal;
use crate::boot::lock;
use crate::config::{ConfigError, Reloaded, Reloader};
use crate::error::{Failure, KernelError};
use crate::event::{Event, EventKind, ShutdownReason};
use crate::health::Health;
use crate::scope::{Owner, TaskTree};
use crate::unwind::shielded;

/// Tolerated failures past this many are still events, but stay out of the final error.
const TOLERATED_KEPT: usize = 1024;

/// Watches and steers one kernel from any task or thread. Dropping it does nothing.
#[derive(Clone)]
pub struct Handle {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) journal: Journal,
    pub(crate) plan: OnceLock<Arc<Plan>>,
    pub(crate) reloader: OnceLock<Reloader>,
    pub(crate) after_reload: super::after_reload::AfterReload,
    pub(crate) outcome: SetOnce<Result<(), KernelError>>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) graph: OnceLock<Weak<Graph>>,
    health: watch::Sender<Health>,
    /// Unlike a listener, it is called by whoever causes an event, so it must never wait.
    pub(crate) observer: OnceLock<fn(&Handle, &EventKind)>,
    root: Owner,
    shutdown: SetOnce<ShutdownReason>,
    cutoff: OnceLock<Instant>,
    exit_code: OnceLock<u8>,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    all: Vec<Failure>,
    any_fatal: bool,
}

impl Drop for Failures {
    fn drop(&mut self) {
        self.all.drain(..).for_each(|failure| failure.cause.discard());
    }
}

impl Handle {
    pub(crate) fn new() -> Self {
        let shared = Shared {
            journal: Journal::new(),
            plan: OnceLock::new(),
            reloader: OnceLock::new(),
            after_reload: Default::default(),
            outcome: SetOnce::new(),
            inbox: Arc::default(),
            graph: OnceLock::new(),
            health: watch::Sender::new(Health::new()),
            observer: OnceLock::new(),
            root: Owner::root(),
            shutdown: SetOnce::new(),
            cutoff: OnceLock::new(),
            exit_code: OnceLock::new(),
            failures: Mutex::default(),
        };
        Self { shared: Arc::new(shared) }
    }

    /// Asks for an ordered shutdown and returns at once. During a boot it cancels the hooks in
    /// flight and rolls back. Asking again does nothing.
    pub fn request_shutdown(&self) {
        self.shut_down(ShutdownReason::Requested);
    }

    /// Asks for an ordered shutdown, after which [`Builder::main`](crate::Builder::main) exits with
    /// `code`. The first code counts, and 0 does not hide a failure.
    pub fn request_exit(&self, code: u8) {
        self.shared.exit_code.get_or_init(|| code);
        self.request_shutdown();
    }

    /// The code given to [`request_exit`](Self::request_exit), if any.
    pub fn exit_code(&self) -> Option<u8> {
        self.shared.exit_code.get().copied()
    }

    /// Whether a shutdown has been asked for, by anyone or by a failure.
    pub fn is_shutting_down(&self) -> bool {
        self.shared.shutdown.initialized()
    }

    /// Waits until the kernel has stopped. It does not ask it to.
    ///
    /// The kernel waits for its own hooks and graceful tasks, so one of those that awaits this
    /// runs into its deadline.
    ///
    /// # Errors
    /// What `boot` or [`App::wait`](crate::App::wait) gives.
    ///
    /// # Cancel safety
    /// Dropping this future changes nothing.
    pub async fn wait(&self) -> Result<(), KernelError> {
        self.shared.outcome.wait().await.clone()
    }

    /// The health of the kernel and of each subsystem, now.
    pub fn health(&self) -> Health {
        self.shared.health.borrow().clone()
    }

    /// A channel that holds the latest health. A long-lived borrow of it holds up the kernel.
    pub fn health_changes(&self) -> watch::Receiver<Health> {
        self.shared.health.subscribe()
    }

    /// The plan, once the boot has made it.
    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.shared.plan.get().cloned()
    }

    /// The live subsystems, scopes and tasks. Works while they are stuck.
    pub fn tasks(&self) -> TaskTree {
        self.shared.root.tree()
    }

    /// Every step of the boot and the shutdown so far, and the latest 1,024 of the events that
    /// recur: restarts, checks, reloads and the like.
    pub fn events(&self) -> Vec<Event> {
        self.shared.journal.events()
    }

    /// How many events a listener or the logger has missed, because it had fallen 16,384 behind.
    /// [`events`](Self::events) and [`health`](Self::health) miss none.
    pub fn dropped_events(&self) -> u64 {
        self.shared.journal.dropped()
    }

    /// Reads the config sources again and applies what may change. It reads files on the calling
    /// thread.
    ///
    /// # Errors
    /// If any config is invalid, or the boot has not resolved them yet. Nothing changes then.
    pub fn reload(&self) -> Result<Reloaded, ConfigError> {
        let too_early = || Err(ConfigError::not_resolved());
        let result = self.shared.reloader.get().map_or_else(too_early, Reloader::reload);
        result.iter().for_each(|_| self.shared.after_reload.call_all());
        for warning in result.iter().flat_map(Reloaded::warnings) {
            self.emit(EventKind::ConfigWarning { message: warning.clone() });
        }
        self.emit(match &result {
            Ok(reloaded) => EventKind::Reloaded {
                changed: reloaded.changed().to_vec(),
                refused: reloaded.refused().to_vec(),
            },
            Err(error) => EventKind::ReloadFailed { message: error.to_string() },
        });
        result
    }

    pub(crate) fn emit(&self, kind: EventKind) {
        self.emit_for(None, kind);
    }

    pub(crate) fn emit_for(&self, key: Option<Arc<str>>, kind: EventKind) {
        // A gauge cannot stand for many keys, so only what is counted is observed for them.
        let is_step = matches!(kind, EventKind::HookBegan { .. } | EventKind::HookEnded { .. });
        let observer = self.shared.observer.get().filter(|_| key.is_none() || !is_step);
        let observed = observer.map(|observe| (observe, kind.clone()));
        self.shared.journal.record(kind, key);
        if let Some((observe, kind)) = observed {
            shielded(move || observe(self, &kind));
        }
    }

    /// Logs a warning or an error without waiting for a logger that is stuck.
    pub(crate) fn log(&self, level: tracing::Level, line: String) {
        self.shared.journal.log(level, line);
    }

    /// [`log`](Self::log), for a line with fields or a target of its own.
    #[cfg(any(feature = "http", all(unix, feature = "systemd")))]
    pub(crate) fn log_with(&self, write: impl FnOnce() + Send + 'static) {
        self.shared.journal.log_with(write);
    }

    pub(crate) fn root(&self) -> &Owner {
        &self.shared.root
    }

    pub(crate) fn shut_down(&self, reason: ShutdownReason) {
        // Only the first reason counts.
        if self.shared.shutdown.set(reason).is_ok() {
            let _unless_ended = self.shared.inbox.send(Message::Shutdown);
        }
    }

    /// The machine has begun to shut down. If nobody asked it to, something has failed.
    pub(crate) fn shutdown_began(&self, cutoff: Instant) {
        self.shared.cutoff.get_or_init(|| cutoff);
        let _ = self.shared.shutdown.set(ShutdownReason::Failed);
    }

    pub(crate) fn shutdown_reason(&self) -> ShutdownReason {
        self.shared.shutdown.get().copied().unwrap_or(ShutdownReason::Failed)
    }

    /// `change` says whether it changed anything.
    pub(crate) fn update_health(&self, change: impl FnOnce(&mut Health) -> bool) {
        let health = &self.shared.health;
        // Waking nobody costs as much as the change itself.
        health.send_if_modified(|value| change(value) && health.receiver_count() > 0);
    }

    pub(crate) async fn shutdown_requested(&self) -> ShutdownReason {
        *self.shared.shutdown.wait().await
    }

    /// What is left of the `shutdown_timeout`, once a shutdown has begun.
    pub(crate) fn time_left(&self) -> Option<std::time::Duration> {
        self.shared.cutoff.get().map(|&cutoff| cutoff - Instant::now())
    }

    /// Records a failure for the kernel's final error, of which there is one if any is `fatal`.
    pub(crate) fn report(&self, failure: Failure, fatal: bool) {
        let mut failures = lock(&self.shared.failures);
        failures.any_fatal |= fatal;
        if fatal || failures.all.len() < TOLERATED_KEPT {
            failures.all.push(failure.clone());
        }
        drop(failures);
        if fatal {
            self.update_health(|health| health.show_fatal(&failure));
        }
        self.emit(EventKind::Failed { failure, fatal });
    }

    /// Every failure so far, the tolerated ones too, if any was fatal.
    pub(crate) fn failure(&self) -> Option<KernelError> {
        let failures = lock(&self.shared.failures);
        failures.any_fatal.then(|| KernelError::failed(failures.all.clone()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("shutdown", &self.shared.shutdown.get())
            .finish_non_exhaustive()
    }
}
