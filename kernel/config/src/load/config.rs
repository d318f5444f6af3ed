//! A config type with the section that it has in this kernel.

use kernel_core::Descriptor;

use super::hooks::ConfigHooks;
use crate::model::key::Key;
use crate::source::sources::Sources;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) descriptor: &'static Descriptor,
    pub(crate) hooks: &'static ConfigHooks,
    pub(crate) section: Key,
}

impl Config {
    /// `None` if `descriptor` is not that of a config.
    pub(crate) fn new(descriptor: &'static Descriptor, sources: &Sources) -> Option<Self> {
        let hooks: &ConfigHooks = (descriptor.hooks)().downcast_ref()?;
        let moved = sources.sections.iter().rfind(|(moved, _)| is_same(moved, descriptor));
        let section = moved.map(|(_, section)| section.as_str()).or(hooks.section);
        let names = section.unwrap_or_default().split('.').filter(|name| !name.is_empty());
        let section = names.fold(Key::default(), |key, name| key.child(name));
        Some(Self { descriptor, hooks, section })
    }

    pub(crate) fn is_among(&self, descriptors: &[&'static Descriptor]) -> bool {
        descriptors.iter().any(|other| is_same(other, self.descriptor))
    }
}

/// A plan may hold a renamed copy of a descriptor, but it shares the hooks.
fn is_same(one: &Descriptor, other: &Descriptor) -> bool {
    one.kind == other.kind && std::ptr::addr_eq((one.hooks)(), (other.hooks)())
}
