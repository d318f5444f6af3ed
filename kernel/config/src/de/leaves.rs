//! What a tree says once it has been read: the source and the text of each key.

use std::collections::{BTreeMap, BTreeSet};

use super::node::{Node, Shape};
use super::trial::Built;
use crate::model::entry::{Origin, Value};
use crate::model::key::Key;

/// What won for each key; `None` where no source sets a field.
pub(crate) type Leaves = BTreeMap<Key, Option<Leaf>>;

pub(crate) struct Leaf {
    pub(crate) origin: Origin,
    pub(crate) text: String,
}

pub(crate) fn leaves(root: &Node, built: Option<&Built>) -> Leaves {
    fn collect(node: &Node, built: Option<&Built>, leaves: &mut Vec<(Key, Option<Leaf>)>) {
        if let Some(top) = node.top().filter(|_| node.seen.get().is_leaf) {
            let text = top.text().unwrap_or_default();
            // The same text in another file is another path.
            let text =
                built.and_then(|built| built.paths.of(text)).unwrap_or_else(|| text.to_owned());
            let leaf = Leaf { origin: top.origin.clone(), text };
            return leaves.push((node.key.clone(), Some(leaf)));
        }
        leaves.extend(node.unset().iter().map(|name| (node.key.child(name), None)));
        node.shown().for_each(|(_, child)| collect(child, built, leaves));
    }
    let mut leaves = Vec::new();
    collect(root, built, &mut leaves);
    leaves.into_iter().collect()
}

/// A value or an empty table, with all that can make a type read it differently.
#[derive(Clone, PartialEq)]
pub(crate) struct Content {
    pub(crate) key: Key,
    kind: &'static str,
    pub(crate) text: String,
}

/// Each with its position in the order of reading, which is part of an ordered map's value.
pub(crate) type Contents = BTreeMap<Key, (usize, Content)>;

pub(crate) fn contents(root: &Node, leaves: &Leaves) -> Contents {
    fn collect(node: &Node, leaves: &Leaves, found: &mut Contents) {
        let leaf = leaves.get(&node.key).and_then(Option::as_ref);
        let is_empty_table = node.shape().is_some() && node.shown().next().is_none();
        if let Some(top) = node.top().filter(|_| leaf.is_some() || is_empty_table) {
            let text = leaf.map(|leaf| leaf.text.clone()).unwrap_or_default();
            // Quotes in YAML matter only to a type that does not say what it wants.
            let is_string = matches!(top.value, Value::Plain(_)) && !node.seen.get().is_untyped;
            let kind = if is_string { "a string" } else { top.kind() };
            let content = Content { key: node.key.clone(), kind, text };
            found.insert(node.key.clone(), (found.len(), content));
        }
        node.shown().for_each(|(_, child)| collect(child, leaves, found));
    }
    let mut found = Contents::new();
    collect(root, leaves, &mut found);
    found
}

/// The keys that are set and whose types can hold more or fewer reloadable fields: collections,
/// options, enums, and whatever serde buffers.
pub(crate) fn collections(root: &Node) -> BTreeSet<Key> {
    fn collect(node: &Node, found: &mut BTreeSet<Key>) {
        let seen = node.seen.get();
        if seen.is_reloadable {
            return;
        }
        let is_collection = matches!(node.shape(), Some(Shape::Map | Shape::List | Shape::Variant));
        if is_collection || seen.is_optional || seen.is_untyped {
            found.insert(node.key.clone());
        }
        node.shown().for_each(|(_, child)| collect(child, found));
    }
    let mut found = BTreeSet::new();
    collect(root, &mut found);
    found
}

/// The part of `map` at or under `key`.
pub(crate) fn under<'a, T>(
    map: &'a BTreeMap<Key, T>,
    key: &'a Key,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range(key..).take_while(|(leaf, _)| key.contains(leaf))
}
