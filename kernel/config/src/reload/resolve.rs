//! Resolves the configs of a plan, once, before anything else runs.

use std::any::Any;
use std::sync::Arc;

use kernel_core::Descriptor;

use super::reloader::Reloader;
use crate::load::check::Check;
use crate::load::loader::{Loaded, Loader};
use crate::load::origins::Origins;
use crate::model::error::ConfigError;
use crate::source::sources::Snapshot;

pub struct Resolved {
    /// In the order of `wanted`.
    pub values: Vec<Arc<dyn Any + Send + Sync>>,
    pub warnings: Vec<String>,
    pub origins: Origins,
    pub reloader: Reloader,
}

impl Snapshot {
    /// Reads and validates the `wanted` configs, in that order, ahead of the plan that they decide.
    pub fn peek(
        &self,
        wanted: &[&'static Descriptor],
        known: &[&'static Descriptor],
    ) -> Result<Vec<Arc<dyn Any + Send + Sync>>, ConfigError> {
        Ok(values(&Loader::new(wanted, known, Vec::new())?.peek(self)?))
    }

    /// Reads the `wanted` configs. The keys of the other `known` ones are not reported as unknown.
    pub fn resolve(
        &self,
        wanted: &[&'static Descriptor],
        known: &[&'static Descriptor],
        checks: Vec<Check>,
    ) -> Result<Resolved, ConfigError> {
        let loader = Loader::new(wanted, known, checks)?;
        let loaded = loader.load(self);
        self.announce();
        let loaded = loaded?;
        let leaves = loaded.instances.iter().map(|instance| &instance.basis.leaves);
        Ok(Resolved {
            values: values(&loaded),
            origins: Origins::new(leaves, loaded.warnings()),
            warnings: loaded.warnings(),
            reloader: Reloader::new(loader, self, &loaded.instances)?,
        })
    }
}

fn values(loaded: &Loaded) -> Vec<Arc<dyn Any + Send + Sync>> {
    loaded.instances.iter().map(|instance| Arc::clone(&instance.value)).collect()
}
