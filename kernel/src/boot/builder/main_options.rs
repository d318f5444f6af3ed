//! The part of a builder that only `main` and `main_job` use.

use std::process::ExitCode;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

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
    /// Set by `main`, since nothing else installs a subscriber.
    #[cfg(feature = "service")]
    pub(crate) layers: Arc<OnceLock<AddedLayers>>,
    /// How long the plan, the config and the setups took, where they came before the first event.
    pub(crate) load_time: Duration,
    /// Receives the graph, from which a job takes its parameters.
    pub(crate) graph: Option<Arc<OnceLock<Weak<Graph>>>>,
}

type ConfigureRuntime = Box<dyn FnOnce(&mut tokio::runtime::Builder) + Send>;
type CommandLine = Box<dyn FnOnce(Builder) -> Builder + Send>;
type Instead = Box<dyn FnOnce(&Builder) -> ExitCode + Send>;
type InstallLogger = Box<dyn FnOnce(&mut Builder, &Snapshot) + Send>;

/// What each `tracing_layer` has made, until the logger is installed.
#[cfg(feature = "service")]
#[derive(Default)]
pub(crate) struct AddedLayers(std::sync::Mutex<Vec<AddedLayer>>);

#[cfg(feature = "service")]
type AddedLayer = Box<dyn tracing_subscriber::Layer<tracing_subscriber::Registry> + Send + Sync>;

#[cfg(feature = "service")]
impl AddedLayers {
    pub(crate) fn add(&self, layer: AddedLayer) {
        crate::boot::lock(&self.0).push(layer);
    }

    pub(crate) fn take(&self) -> Vec<AddedLayer> {
        std::mem::take(&mut crate::boot::lock(&self.0))
    }
}
