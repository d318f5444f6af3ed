//! Finds the part of the sources that belongs to each config.

use std::sync::Arc;

use super::config::Config;
use crate::de::merge::{self, Stack};
use crate::de::pass::Section;
use crate::model::entry::{Entry, Origin};
use crate::model::key::Key;

/// The section of every known config, but for those that are the whole file.
pub(crate) struct Sections(Vec<Section>);

impl Sections {
    pub(super) fn of<'a>(configs: impl Iterator<Item = &'a Config>) -> Self {
        let mut registered = kernel_core::registered();
        registered.retain(|node| node.kind == kernel_core::Kind::Config);
        let sections = configs.map(|config| Section {
            key: config.section.clone(),
            is_built_in: !config.is_among(&registered),
        });
        Self(sections.filter(|section| !section.key.is_root()).collect())
    }

    pub(super) fn all(&self) -> &[Section] {
        &self.0
    }

    /// The names that lead from `key` towards a section.
    pub(super) fn names_under(&self, key: &Key) -> Vec<&str> {
        self.0.iter().filter_map(|section| key.step_towards(&section.key)).collect()
    }

    /// Descends to `section`, claiming the way.
    pub(super) fn descend(&self, layers: &[Arc<Entry>], section: &Key) -> Stack {
        let (mut stack, mut key) = (layers.to_vec(), Key::default());
        for name in section.names() {
            // What is not a table is left for the config to refuse.
            let Ok(tables) = merge::tables(&stack) else { break };
            let names = self.names_under(&key);
            tables.iter().for_each(|table| table.expect(&names));
            let slot = merge::slot(&tables, &names, name);
            stack = slot.section();
            stack.iter().for_each(|entry| entry.claim());
            key = key.child(name);
        }
        stack
    }

    /// Claims the keys of a config that is not read, which may share a table with one that is.
    pub(super) fn skip(&self, layers: &[Arc<Entry>], config: &Config) {
        let tables = merge::tables(&self.descend(layers, &config.section)).unwrap_or_default();
        let fields = config.hooks.keys();
        // A file may be for a later version of that config, but an override is for this one.
        for table in tables.iter().filter(|table| matches!(table.origin, Origin::Override(_))) {
            fields.inspect(|fields| table.expect(fields));
        }
        for (name, slot) in merge::slots(&tables, fields.unwrap_or_default()) {
            if fields.is_none_or(|fields| fields.contains(&name.as_str())) {
                slot.claim();
            }
        }
    }
}
