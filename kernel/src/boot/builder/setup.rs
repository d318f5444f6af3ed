//! Process-wide set-up that depends on config, such as telemetry: up first, and down last.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use kernel_core::{AnyValue, Descriptor, Replacement};
use tokio::time::timeout;

use super::Builder;
use super::load::find;
use crate::error::Cause;
use crate::unwind::{pool, shielded};

pub(super) struct Setup {
    config: &'static Descriptor,
    run: Run,
}

type Run = Box<dyn FnOnce(&dyn Any) -> crate::Result<Guard> + Send>;
type Guard = Box<dyn Send>;

/// What the setups returned. They drop in reverse order.
#[derive(Default)]
pub(crate) struct Guards(Vec<Guard>);

impl Builder {
    /// Calls `setup` with a config or an input, once every config is valid and before any
    /// subsystem runs, but not for `--plan` or `--check`. What it returns is dropped after the last
    /// event, within the `shutdown_timeout`, on a thread that may block.
    ///
    /// No event is logged before it has returned, so a `tracing` subscriber that it installs sees
    /// all of them, config warnings included, and replaces the logger of `Kernel::service`. It
    /// can use the tokio runtime. Several run in the order given, and their guards drop in reverse.
    /// A panic hook that it sets stays in force, and logs the panic too if it calls the one it found.
    ///
    /// ```no_run,standalone_crate
    /// # use kernel::prelude::*;
    /// # struct Exporter;
    /// # impl Exporter { fn install(_: &str) -> kernel::Result<Self> { Ok(Self) } }
    /// #[config(section = "telemetry")]
    /// #[derive(serde::Deserialize)]
    /// struct Telemetry {
    ///     endpoint: String,
    /// }
    ///
    /// fn main() -> ExitCode {
    ///     Kernel::builder().setup(|config: &Telemetry| Exporter::install(&config.endpoint)).main()
    /// }
    /// ```
    ///
    /// If it fails or panics, the boot fails with [`ErrorKind::Platform`](crate::ErrorKind).
    pub fn setup<C: Replacement, G: Send + 'static>(
        mut self,
        setup: impl FnOnce(&C) -> crate::Result<G> + Send + 'static,
    ) -> Self {
        let config = C::REPLACES.get();
        self.selection.needed.push(config);
        let run = Box::new(|value: &dyn Any| {
            let value = value.downcast_ref().expect("a node holds a value of its own type");
            Ok(Box::new(setup(value)?) as Guard)
        });
        self.setups.push(Setup { config, run });
        self
    }

    pub(super) fn run_setups(
        &mut self,
        configs: &[(&'static Descriptor, AnyValue)],
    ) -> crate::Result<()> {
        for Setup { config, run } in std::mem::take(&mut self.setups) {
            let name = config.name;
            let value = find(configs, config).or_else(|| find(&self.supplied, config));
            let value = value.with_context(|| {
                format!("`setup` takes a config or an input: it runs before `{name}` exists")
            })?;
            let guard = catch_unwind(AssertUnwindSafe(|| run(&**value)))
                .unwrap_or_else(|payload| Err(anyhow!("{}", Cause::caught(payload))));
            self.guards.0.push(guard.with_context(|| format!("the setup from `{name}` failed"))?);
        }
        Ok(())
    }
}

impl Guards {
    /// Drops them on another thread, and waits no longer than `limit` for that.
    pub(super) async fn release(self, limit: Duration) {
        if !self.0.is_empty() {
            let runtime = tokio::runtime::Handle::current();
            let _ = timeout(
                limit,
                pool::run(limit, move || {
                    let _runtime = runtime.enter();
                    drop(self);
                }),
            )
            .await;
        }
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        while let Some(guard) = self.0.pop() {
            // The panic hook has reported it, and the earlier guards have their own work to do.
            shielded(|| drop(guard));
        }
    }
}
