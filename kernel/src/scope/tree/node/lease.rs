//! A member's side of the tree.

use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::{Level, Node, Ticket, end_all};
use crate::scope::tree::label::{Label, Role};
use crate::scope::tree::sync::lock;

/// One member's place in the tree, given back on drop. The default is a place in no tree.
#[derive(Default)]
pub(in crate::scope) struct Lease {
    pub(super) parent: Option<Arc<Node>>,
    pub(in crate::scope) ticket: Ticket,
    pub(super) inner: Option<Arc<Node>>,
}

impl Lease {
    pub(in crate::scope) const NOWHERE: Self =
        Self { parent: None, ticket: Ticket { key: 0, serial: 0 }, inner: None };

    /// The node that this member was admitted to.
    #[inline]
    pub(in crate::scope) fn parent(&self) -> Option<&Arc<Node>> {
        self.parent.as_ref()
    }

    /// Whether this is the lease of `scope`'s body.
    #[inline]
    pub(in crate::scope) fn is_body_of(&self, scope: &Arc<Node>) -> bool {
        self.inner.as_ref().is_some_and(|inner| Arc::ptr_eq(inner, scope))
    }

    /// The closest node: this member's own if it has one.
    pub(in crate::scope) fn nearest(&self) -> Option<&Arc<Node>> {
        self.inner.as_ref().or(self.parent.as_ref())
    }

    /// Whether the code that holds this lease is about to be dropped.
    pub(in crate::scope) fn is_doomed(&self) -> bool {
        let mut role = if self.inner.is_some() { Role::Scope } else { Role::Task };
        let mut next = self.nearest();
        while let Some(node) = next {
            let forked = !matches!(role, Role::Scope | Role::Inline);
            if node.level() == Level::Doomed || (forked && node.is_cancelled()) {
                return true;
            }
            (role, next) = (node.role, node.parent());
        }
        false
    }

    /// Asks for a wake on cancellation. Returns `false` if that has already happened.
    pub(in crate::scope) fn park(&self, waker: &Waker) -> bool {
        let Some(parent) = &self.parent else { return true };
        let waker = waker.clone();
        let mut state = lock(&parent.state);
        let open = !parent.is_cancelled();
        if open {
            state.members[self.ticket.key()].waker = Some(waker);
        }
        drop(state);
        open
    }

    /// Opens a scope under this member, or an outermost one if this lease is a place in no tree.
    pub(in crate::scope) fn open(
        &mut self,
        label: Label,
        deadline: Option<Instant>,
    ) -> (Self, Arc<Node>) {
        let node = match self.own_node() {
            None => Node::new(None, Role::Scope, label, deadline),
            Some(owner) => {
                let mut state = lock(&owner.state);
                let key = state.insert(label.clone(), Role::Scope).key();
                let node = Node::new(Some((owner, key)), Role::Scope, label, deadline);
                state.members[key].inner = Some(node.clone());
                state.scopes += 1;
                node
            }
        };
        (Self { parent: None, ticket: Ticket::default(), inner: Some(node.clone()) }, node)
    }

    fn own_node(&mut self) -> Option<&Arc<Node>> {
        if let (None, Some(parent)) = (&self.inner, &self.parent) {
            let mut state = lock(&parent.state);
            let member = &mut state.members[self.ticket.key()];
            let node = Node::new(
                Some((parent, self.ticket.key())),
                member.role,
                member.label.clone(),
                None,
            );
            member.inner = Some(node.clone());
            self.inner = Some(node);
        }
        self.inner.as_ref()
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        match (&self.inner, &self.parent) {
            (Some(inner), _) => end_all(inner.end()),
            (None, Some(parent)) => parent.release(self.ticket.key()),
            (None, None) => {}
        }
    }
}
