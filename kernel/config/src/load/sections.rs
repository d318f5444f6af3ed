//! Finds the part of the sources that belongs to each config.

use std::sync::Arc;

use super::hooks::ConfigHooks;
use crate::de::merge::{self, Stack};
use crate::de::pass::Section;
use crate::model::entry::Entry;
use crate::model::key::Key;
use crate::model::user_code::contain;

/// The section of every known config, but for those that are the whole file.
pub(crate) struct Sections(Vec<Section>);

impl Sections {
    pub(super) fn of<'a>(configs: impl Iterator<Item = &'a ConfigHooks>) -> Self {
        let registered = kernel_core::registered().into_iter().filter_map(ConfigHooks::from);
        let registered: Vec<&ConfigHooks> = registered.collect();
        let sections = configs.map(|hooks| Section {
            key: hooks.section(),
            is_built_in: !registered.iter().any(|&other| std::ptr::eq(other, hooks)),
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
    pub(super) fn excuse(&self, layers: &[Arc<Entry>], hooks: &ConfigHooks) {
        let tables = merge::tables(&self.descend(layers, &hooks.section())).unwrap_or_default();
        let fields = contain(hooks.fields).flatten();
        for (name, slot) in merge::slots(&tables, fields.unwrap_or_default()) {
            if fields.is_none_or(|fields| fields.contains(&name.as_str())) {
                slot.claim();
            }
        }
    }
}
