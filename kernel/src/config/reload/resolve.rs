//! Resolves the configs of a plan, once, before anything else runs.

use std::any::Any;
use std::sync::Arc;

use kernel_core::Descriptor;

use super::reloader::Reloader;
use crate::config::load::hooks::ConfigHooks;
use crate::config::load::loader::Loader;
use crate::config::load::origins::Origins;
use crate::config::model::error::ConfigError;
use crate::config::source::sources::Sources;

pub(crate) struct Resolved {
    /// In the order of `wanted`.
    pub(crate) values: Vec<Arc<dyn Any + Send + Sync>>,
    pub(crate) warnings: Vec<String>,
    pub(crate) origins: Origins,
    pub(crate) reloader: Reloader,
}

/// Reads the `wanted` configs. The keys of the other `known` ones are not reported as unknown.
pub(crate) fn resolve(
    sources: &Sources,
    wanted: &[&'static Descriptor],
    known: &[&'static Descriptor],
) -> Result<Resolved, ConfigError> {
    let idle = known.iter().filter(|&&config| !wanted.iter().any(|&w| std::ptr::eq(w, config)));
    let idle = idle.filter_map(|config| ConfigHooks::from(config)).collect();
    let wanted = wanted.iter().map(|config| {
        ConfigHooks::from(config)
            .ok_or_else(|| ConfigError::other(format!("`{}` is not a `#[config]`", config.name)))
    });
    let loader = Loader::new(sources.clone(), wanted.collect::<Result<_, _>>()?, idle);
    let loaded = loader.load()?;
    let leaves = loaded.instances.iter().map(|instance| &instance.leaves);
    Ok(Resolved {
        values: loaded.instances.iter().map(|instance| instance.value.clone()).collect(),
        origins: Origins::new(leaves, loaded.warnings.clone()),
        warnings: loaded.warnings,
        reloader: Reloader::new(loader, loaded.instances)?,
    })
}
