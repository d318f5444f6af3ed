//! Resolves the configs of a plan, once, before anything else runs.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use kernel_core::Descriptor;

use super::reloader::Reloader;
use crate::load::loader::{Loaded, Loader, Request};
use crate::load::origins::Origins;
use crate::model::error::ConfigError;
use crate::source::snapshot::Snapshot;

pub struct Resolved {
    /// In the order of `wanted`.
    pub values: Vec<Arc<dyn Any + Send + Sync>>,
    pub warnings: Vec<String>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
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
        let request = Request { wanted: wanted.into(), known: known.into(), ..Request::default() };
        Ok(values(&Loader::new(request, &self.sources)?.peek(self)?))
    }

    /// Reads the wanted configs, and accounts for every key of the sources.
    pub fn resolve(&self, request: Request) -> Result<Resolved, ConfigError> {
        let loader = Loader::new(request, &self.sources)?;
        let loaded = loader.load(self);
        self.announce();
        let loaded = loaded?;
        let leaves = loaded.instances.iter().map(|instance| &instance.basis.leaves);
        Ok(Resolved {
            values: values(&loaded),
            files: self.files.clone(),
            origins: Origins::new(leaves, loaded.warnings()),
            warnings: loaded.warnings(),
            reloader: Reloader::new(loader, self, &loaded.instances)?,
        })
    }
}

fn values(loaded: &Loaded) -> Vec<Arc<dyn Any + Send + Sync>> {
    loaded.instances.iter().map(|instance| Arc::clone(&instance.value)).collect()
}
