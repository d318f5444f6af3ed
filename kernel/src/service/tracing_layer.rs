//! Layers of the program's own, beside the service's logger.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

use super::logger;
use crate::boot::is_subsystem_span;
use crate::{Builder, Replacement};

impl Builder {
    /// Adds a `tracing` layer, such as OpenTelemetry's, beside the logger that
    /// [`main`](Self::main) installs. Needs the `service` feature.
    ///
    /// `make` runs as a [`setup`](Self::setup) does, and returns the layer and a guard. The guard
    /// is dropped after the last event, so it can flush. Under [`boot`](Self::boot) and
    /// [`run`](Self::run), which install no subscriber, `make` is not called.
    ///
    /// `[log]` and `RUST_LOG` govern the logs alone, so the layer sees every level unless it has a
    /// filter of its own. It does not see the `subsystem` spans, which only label log lines. So the
    /// first span of each request, run or message is the root of its trace.
    ///
    /// ```no_run,standalone_crate
    /// use kernel::prelude::*;
    /// use tracing_subscriber::{Layer, filter::LevelFilter, fmt};
    ///
    /// #[config(section = "audit")]
    /// #[derive(serde::Deserialize)]
    /// struct Audit {
    ///     file: std::path::PathBuf,
    /// }
    ///
    /// fn main() -> ExitCode {
    ///     Kernel::service("shop")
    ///         .tracing_layer(|config: &Audit| {
    ///             let layer = fmt::layer().with_writer(std::fs::File::create(&config.file)?);
    ///             Ok((layer.with_filter(LevelFilter::DEBUG), ()))
    ///         })
    ///         .main()
    /// }
    /// ```
    pub fn tracing_layer<C, L, G>(
        mut self,
        make: impl FnOnce(&C) -> crate::Result<(L, G)> + Send + 'static,
    ) -> Self
    where
        C: Replacement,
        L: Layer<Registry> + Send + Sync,
        G: Send + 'static,
    {
        self.main.logger.get_or_insert_with(|| Box::new(logger::install_default));
        let layers = self.main.layers.clone();
        self.setup(move |config: &C| {
            let Some(layers) = layers.get() else { return Ok(None) };
            let (layer, guard) = make(config)?;
            let most_verbose = layer.max_level_hint().unwrap_or(LevelFilter::TRACE);
            let visible = filter_fn(move |metadata| {
                *metadata.level() <= most_verbose && !is_subsystem_span(metadata)
            });
            layers.add(layer.with_filter(visible.with_max_level_hint(most_verbose)).boxed());
            Ok(Some(guard))
        })
    }
}
