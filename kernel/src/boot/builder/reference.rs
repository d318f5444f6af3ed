//! The reference of every config that a program can read.

use std::collections::HashSet;

use kernel_core::{Kind, Target};

use super::Builder;
use crate::config::Reference;

impl Builder {
    /// Describes every config of the program, planned or not, for operators and editors. It reads
    /// no source, so it works before any config is written. See [`Reference`] for an example.
    pub fn config_reference(&self) -> Reference {
        let mut nodes = self.catalogue.clone().unwrap_or_else(kernel_core::registered);
        // Those that are not registered, such as `Web` and its config, are reached by their edges.
        nodes.extend(self.selection.added.iter().chain(&self.selection.needed));
        nodes.extend(self.selection.roots.iter().filter_map(|root| match root {
            Target::Node(node) => Some(*node),
            Target::Named(_) => None,
        }));
        let (mut seen, mut configs) = (HashSet::new(), Vec::new());
        while let Some(node) = nodes.pop() {
            if seen.insert(std::ptr::from_ref(node)) {
                nodes.extend(node.dependencies().chain(node.when.map(|when| when.config.get())));
                configs.extend((node.kind == Kind::Config).then_some(node));
            }
        }
        // The order of registration is the linker's.
        configs.sort_by_key(|config| (config.module, config.name));
        configs.extend(self.built_in.iter().map(|built_in| built_in.config));
        Reference::new(&configs, &self.sources)
    }
}
