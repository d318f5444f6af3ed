//! A member's side of the tree.

use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::members::Link;
use super::{Level, Node, end_all};
use crate::scope::tree::label::{Label, Role};
use crate::scope::tree::sync::lock;

/// The key of a member that its parent does not know of yet.
const UNLISTED: u32 = u32::MAX;

/// One member's place in the tree, which it leaves on drop. Two words, since every child holds one.
pub(in crate::scope) struct Membership {
    /// The member's own node if `has_node`, or else the one that it was admitted to.
    nearest: Option<Arc<Node>>,
    /// A scope has a node from the start, and a task once it opens a scope.
    has_node: bool,
    /// The member's key in its parent, unless `has_node`.
    key: u32,
    role: Role,
    /// Whether the tree has the task's waker, which for a tokio task never changes.
    parked: bool,
}

impl Membership {
    /// A place in no tree.
    pub(in crate::scope) const NOWHERE: Self =
        Self { nearest: None, has_node: false, key: 0, role: Role::Task, parked: false };

    #[inline]
    pub(super) fn in_parent(parent: Arc<Node>, key: u32, role: Role) -> Self {
        Self { nearest: Some(parent), has_node: false, key, role, parked: false }
    }

    /// An inline member that costs its parent nothing until it is listed.
    #[inline]
    pub(in crate::scope) fn unlisted(parent: Arc<Node>) -> Self {
        Self::in_parent(parent, UNLISTED, Role::Inline)
    }

    /// An inline member is admitted even to a parent that is cancelled.
    #[inline]
    pub(in crate::scope) fn list(&mut self, label: impl FnOnce() -> Label) {
        if let (UNLISTED, Some(parent)) = (self.key, &self.nearest) {
            self.key = lock(&parent.state).members.insert(&label(), self.role);
        }
    }

    /// The node that this member was admitted to.
    #[inline]
    pub(in crate::scope) fn parent(&self) -> Option<&Arc<Node>> {
        if self.has_node { self.nearest()?.parent() } else { self.nearest() }
    }

    /// Less than the most members that the parent has had at once.
    #[inline]
    pub(in crate::scope) fn key(&self) -> u32 {
        self.key
    }

    /// Whether this is the membership of `scope`'s body.
    #[inline]
    pub(in crate::scope) fn is_body_of(&self, scope: &Arc<Node>) -> bool {
        self.has_node && self.nearest().is_some_and(|node| Arc::ptr_eq(node, scope))
    }

    /// The closest node: this member's own if it has one.
    #[inline]
    pub(in crate::scope) fn nearest(&self) -> Option<&Arc<Node>> {
        self.nearest.as_ref()
    }

    /// Whether this task is to be dropped. A graceful one watches for the signal itself.
    #[inline]
    pub(in crate::scope) fn is_cancelled(&self) -> bool {
        self.role != Role::Graceful && self.parent().is_some_and(|parent| parent.is_cancelled())
    }

    /// Whether this member is about to be dropped, by itself or with an ancestor.
    pub(in crate::scope) fn is_aborted(&self) -> bool {
        let mut role = if self.has_node { Role::Scope } else { Role::Task };
        let mut next = self.nearest();
        while let Some(node) = next {
            let forked = !matches!(role, Role::Scope | Role::Inline);
            if node.level() == Level::Aborted || (forked && node.is_cancelled()) {
                return true;
            }
            (role, next) = (node.role, node.parent());
        }
        false
    }

    /// Asks for a wake once [`is_cancelled`](Self::is_cancelled). Returns `false` if it is too late.
    #[inline]
    pub(in crate::scope) fn park(&mut self, waker: &Waker) -> bool {
        self.parked = self.parked || self.role == Role::Graceful || self.register(waker);
        self.parked
    }

    fn register(&self, waker: &Waker) -> bool {
        let Some(node) = self.nearest() else { return true };
        if self.has_node {
            node.watch(waker);
            return !self.is_cancelled();
        }
        let waker = waker.clone();
        let mut state = lock(&node.state);
        let open = !node.is_cancelled();
        if open {
            state.members.get_mut(self.key).link = Link::Waker(waker);
        }
        drop(state);
        open
    }

    /// Opens a scope under this member, or an outermost one if this is a place in no tree.
    pub(in crate::scope) fn open(
        &mut self,
        label: Label,
        deadline: Option<Instant>,
    ) -> (Self, Arc<Node>) {
        self.list(|| label.clone());
        let role = Role::Scope;
        let node = match self.own_node() {
            None => Node::new(None, role, label, deadline, None),
            Some(owner) => {
                let mut state = lock(&owner.state);
                let key = state.members.insert(&label, role);
                let node = Node::new(Some((owner, key)), role, label, deadline, None);
                state.members.get_mut(key).link = Link::Node(Some(node.clone()));
                node
            }
        };
        (Self { nearest: Some(node.clone()), has_node: true, key: 0, role, parked: false }, node)
    }

    fn own_node(&mut self) -> Option<&Arc<Node>> {
        if let (false, Some(parent)) = (self.has_node, &self.nearest) {
            let mut state = lock(&parent.state);
            let label = state.members.label(self.key);
            let member = state.members.get_mut(self.key);
            let waker = member.take_waker();
            let node = Node::new(Some((parent, self.key)), self.role, label, None, waker);
            member.link = Link::Node(Some(node.clone()));
            drop(state);
            (self.nearest, self.has_node) = (Some(node), true);
        }
        self.nearest()
    }
}

impl Default for Membership {
    fn default() -> Self {
        Self::NOWHERE
    }
}

impl Drop for Membership {
    #[inline]
    fn drop(&mut self) {
        match &self.nearest {
            Some(own) if self.has_node => end_all(own.end()),
            Some(parent) if self.key != UNLISTED => parent.release(self.key),
            _ => {}
        }
    }
}
