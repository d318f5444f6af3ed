//! The part of a builder that only `main` and `main_job` use.

use std::process::ExitCode;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tracing::Level;

use super::Builder;
use crate::boot::state::graph::Graph;
use crate::config::Snapshot;

#[derive(Default)]
pub(crate) struct MainOptions {
    pub(crate) runtime: Vec<ConfigureRuntime>,
    /// Applies the process's arguments, unless the program has passed its own.
    pub(crate) command_line: Option<CommandLine>,
    pub(crate) instead: Option<Instead>,
    pub(crate) logger: Option<InstallLogger>,
    /// How long the plan, the config and the setups took, where they came before the first event.
    pub(crate) load_time: Duration,
    /// Receives the graph, from which a job takes its parameters.
    pub(crate) graph: Option<Arc<OnceLock<Weak<Graph>>>>,
}

type ConfigureRuntime = Box<dyn FnOnce(&mut tokio::runtime::Builder) + Send>;
type CommandLine = Box<dyn FnOnce(Builder) -> Builder + Send>;
type Instead = Box<dyn FnOnce(&Builder) -> ExitCode + Send>;
/// Gives `None` if the process already has a subscriber.
type InstallLogger = Box<dyn FnOnce(&mut Builder, &Snapshot) -> Option<Box<dyn Console>> + Send>;

/// The logger that `main` installed, for what has to be said whatever its level.
pub(crate) trait Console: Send + Sync {
    fn write(&self, level: Level, message: &str);

    /// Whether it has taken `panic`, in place of the usual hook.
    fn log_panic(&self, panic: &std::panic::PanicHookInfo<'_>) -> bool;

    /// Waits at most `limit` for what has been logged to be written. The process may end at any
    /// moment afterwards.
    fn close(&self, limit: Duration);
}
