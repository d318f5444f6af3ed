//! One key with everything that the sources say about it, and what reading it has shown.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::Arc;

use super::guess::Reading;
use super::merge::Stack;
use crate::model::entry::{Entry, Origin, Value, list_origins};
use crate::model::key::Key;

pub(crate) type Fields = &'static [&'static str];

pub(crate) struct Node {
    pub(crate) key: Key,
    /// Empty only for a section that no source mentions.
    pub(crate) stack: Stack,
    /// Where its name stands in a file.
    pub(super) name_span: Range<usize>,
    /// Whether only variables name it, which leaves its spelling open.
    pub(super) is_spelling_open: bool,
    pub(super) role: Role,
    /// How to show it to a type that does not say what it wants; `None` for the first guess.
    pub(super) reading: Option<Reading>,
    /// Whether to show it as what it is, whatever its type asks for, as the `toml` crate does.
    pub(super) ignores_hints: bool,
    /// Made when a type first asks for them, because that depends on the type.
    pub(super) children: OnceCell<Box<Children>>,
    /// Its name as a value, for a map whose keys are not strings.
    pub(super) name_node: OnceCell<Box<Node>>,
    pub(super) seen: Cell<Seen>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Shown,
    Hidden,
    /// Shown as a value that no type accepts, to learn whether any type reads it.
    Poisoned,
    /// Takes the place of a wrong or missing value, so that serde goes on to the next one.
    StandIn {
        sample: usize,
    },
}

/// How a type last read a node.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub(super) is_leaf: bool,
    /// Named as a struct's field is, not as a map's key.
    pub(super) is_field: bool,
    pub(super) is_optional: bool,
    pub(super) is_reloadable: bool,
    /// The type did not say what it wants.
    pub(super) is_untyped: bool,
    /// Kept by serde, to be read for a type further up.
    pub(super) is_buffered: bool,
    /// What it was shown as, if that was a guess.
    pub(super) guess: Option<Reading>,
}

pub(super) struct Children {
    pub(super) shape: Shape,
    pub(super) nodes: Vec<Node>,
    /// The fields that no source sets.
    pub(super) unset: Vec<&'static str>,
    /// The last one whose name was shown.
    pub(super) last: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Struct(Fields),
    Map,
    Variant,
    List,
    Tuple,
}

impl Children {
    pub(super) fn new(shape: Shape, nodes: Vec<Node>) -> Self {
        Self { shape, nodes, unset: Vec::new(), last: Cell::new(0) }
    }
}

impl Node {
    pub(crate) fn new(key: Key, stack: Stack) -> Self {
        Self {
            key,
            stack,
            name_span: 0..0,
            is_spelling_open: false,
            role: Role::Shown,
            reading: None,
            ignores_hints: false,
            children: OnceCell::new(),
            name_node: OnceCell::new(),
            seen: Cell::default(),
        }
    }

    /// A node that holds `text`, which no source does.
    pub(super) fn of_text(key: Key, text: &str, span: Range<usize>) -> Self {
        let origin = Origin::Override("".into());
        Self::new(key, vec![Entry::spanning(origin, span, Value::Text(text.to_owned()))])
    }

    pub(crate) fn name(&self) -> &str {
        self.key.last_name().unwrap_or_default()
    }

    /// The entry that wins.
    pub(super) fn top(&self) -> Option<&Arc<Entry>> {
        self.stack.last()
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Seen)) {
        let mut seen = self.seen.get();
        change(&mut seen);
        self.seen.set(seen);
    }

    pub(crate) fn shape(&self) -> Option<Shape> {
        self.children.get().map(|children| children.shape)
    }

    pub(crate) fn children(&self) -> &[Self] {
        self.children.get().map_or(&[], |children| &children.nodes)
    }

    /// Its children that a source gives and that are not left out, with their indices.
    pub(crate) fn shown(&self) -> impl Iterator<Item = (usize, &Self)> {
        self.children().iter().enumerate().filter(|(_, child)| child.role == Role::Shown)
    }

    pub(crate) fn unset(&self) -> &[&'static str] {
        self.children.get().map_or(&[], |children| &children.unset)
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.seen.get().is_leaf
    }

    pub(crate) fn is_field(&self) -> bool {
        self.seen.get().is_field
    }

    /// Whether it was read as a map, not as a struct or an enum that asks for one.
    pub(crate) fn is_map(&self) -> bool {
        self.shape() == Some(Shape::Map)
            && !self.seen.get().is_untyped
            && !self.children().iter().any(Self::is_field)
    }

    /// The descendant that these indices of children lead to.
    pub(crate) fn at(&self, path: &[usize]) -> &Self {
        path.iter().fold(self, |node, &index| &node.children()[index])
    }

    pub(super) fn at_mut(&mut self, path: &[usize]) -> &mut Self {
        path.iter().fold(self, |node, &index| &mut node.children_mut()[index])
    }

    pub(super) fn children_mut(&mut self) -> &mut Vec<Self> {
        &mut self.children.get_mut().expect("a path leads through nodes that were read").nodes
    }

    pub(super) fn read_as(&mut self, reading: Reading) {
        if self.seen.get().guess != Some(reading) {
            self.children.take();
        }
        self.reading = Some(reading);
        self.note(|seen| seen.guess = Some(reading));
    }

    /// Like `read_as`, but gives back the node as it was, with all that is known of its children.
    pub(super) fn replace_reading(&mut self, reading: Reading) -> Self {
        let mut other = Self::new(self.key.clone(), self.stack.clone());
        (other.role, other.is_spelling_open) = (self.role, self.is_spelling_open);
        other.seen.set(self.seen.get());
        other.read_as(reading);
        std::mem::replace(self, other)
    }

    /// The paths of the outermost descendants that pass `test`.
    pub(super) fn find(&self, test: fn(&Self) -> bool) -> Vec<Vec<usize>> {
        let mut found = Vec::new();
        for (index, child) in self.shown() {
            let inner = if test(child) { vec![Vec::new()] } else { child.find(test) };
            found.extend(inner.into_iter().map(|path| [&[index], &path[..]].concat()));
        }
        found
    }

    pub(super) fn rename(&mut self, name: &str) {
        self.key = self.key.renamed(name);
        self.children.take();
        self.name_node.take();
    }

    /// Where it is set, for a message. A scalar hides the layers below it.
    pub(crate) fn origins(&self) -> Option<String> {
        let is_table = self.top().is_some_and(|top| top.members().is_some());
        let visible = &self.stack[if is_table { 0 } else { self.stack.len().saturating_sub(1) }..];
        list_origins(visible.iter().map(|entry| &entry.origin))
    }
}
