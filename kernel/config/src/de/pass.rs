//! Makes the children of a node, which takes the type's names and the other configs' sections.

use super::merge::{self, Slot};
use super::node::{Children, Fields, Node, Shape};
use crate::model::key::Key;
use crate::source::snapshot::Snapshot;

/// Where a known config is written.
pub(crate) struct Section {
    pub(crate) key: Key,
    /// Whether it is the kernel's own, which a user's struct with a field of its name sees too.
    pub(crate) is_built_in: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    /// Every known section. A config does not see those that lie under its own.
    pub(crate) sections: &'a [Section],
    pub(crate) snapshot: &'a Snapshot,
}

/// `None` if the top layer is of another kind altogether.
pub(super) type Refusal = Option<String>;

impl Pass<'_> {
    /// The members of a table. `fields` is `None` when the type takes any key.
    ///
    /// A map's come in the order written. A struct's come in the order declared, which puts an
    /// enum's tag before its content, and a field's aliases side by side.
    pub(super) fn members(&self, node: &Node, fields: Option<Fields>) -> Result<Children, Refusal> {
        let tables = merge::tables(&node.stack)?;
        let own = fields.unwrap_or_default();
        let inner: Vec<(&str, &Section)> = self
            .sections
            .iter()
            .filter_map(|s| Some((node.key.step_towards(&s.key)?, s)))
            .collect();
        let known: Vec<&str> = own.iter().copied().chain(inner.iter().map(|s| s.0)).collect();
        tables.iter().for_each(|table| table.expect(&known));

        let is_section = |name: &str| {
            inner.iter().any(|&(step, section)| {
                step == name
                    && section.key == node.key.child(name)
                    && !(section.is_built_in && own.contains(&name))
            })
        };
        let mut nodes = Vec::new();
        for (name, slot) in merge::slots(&tables, &known) {
            let is_field = own.contains(&name.as_str());
            let is_others = is_section(&name) || (!is_field && known.contains(&name.as_str()));
            let is_unknown = fields.is_some() && !is_field;
            // Not even `deny_unknown_fields` gets to see a variable that only shares the prefix.
            if is_others || (is_unknown && node.key.is_root() && slot.is_only_variables()) {
                continue;
            }
            if !is_unknown {
                slot.claim();
            }
            let mut child = self.child(node, &name, &slot);
            child.is_spelling_open = fields.is_none() && slot.is_only_variables();
            nodes.push(child);
        }
        let Some(fields) = fields else { return Ok(Children::new(Shape::Map, nodes)) };
        let position = |node: &Node| fields.iter().position(|&field| field == node.name());
        nodes.sort_by_cached_key(|node| position(node).unwrap_or(usize::MAX));
        let is_set = |name: &str| nodes.iter().take(fields.len()).any(|node| node.name() == name);
        let unset = fields.iter().copied().filter(|name| !is_section(name) && !is_set(name));
        Ok(Children { unset: unset.collect(), ..Children::new(Shape::Struct(fields), nodes) })
    }

    /// The variant that the top layer names, with what the layers say about its content.
    pub(super) fn variant(&self, node: &Node, variants: Fields) -> Result<Children, Refusal> {
        let tables = merge::tables(&node.stack)?;
        let top = &tables[tables.len().saturating_sub(1)..];
        let [(name, _)] = &merge::slots(top, variants)[..] else {
            return Err(Some(format!(
                "expected a table with one key of `{}`",
                variants.join("`, `")
            )));
        };
        let slot = merge::slot(&tables, variants, name);
        slot.claim();
        top.iter().for_each(|table| table.expect(variants));
        Ok(Children::new(Shape::Variant, vec![self.child(node, name, &slot)]))
    }

    pub(super) fn items(&self, node: &Node, shape: Shape) -> Result<Children, Refusal> {
        let items = merge::items(&node.stack, shape == Shape::Tuple)?.into_iter().enumerate();
        let items = items.map(|(index, stack)| Node::new(node.key.item(index), stack));
        Ok(Children::new(shape, items.collect()))
    }

    fn child(&self, parent: &Node, name: &str, slot: &Slot) -> Node {
        let name_span = slot.members().last().map_or(0..0, |member| member.span.clone());
        Node { name_span, ..Node::new(parent.key.child(name), slot.stack(self.snapshot)) }
    }
}
