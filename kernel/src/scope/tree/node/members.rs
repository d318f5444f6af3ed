//! A node's table of members. A parked child costs one entry, so an entry is kept small.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use super::Node;
use crate::scope::tree::label::{Label, Role};

/// An empty table with more room than this is freed, so a burst does not pin its memory.
const KEPT_CAPACITY: usize = 1024;

#[derive(Default)]
pub(super) struct Members {
    table: Slab<Member>,
    /// How many are scopes, to spare the search when there are none.
    scopes: u32,
    /// Counts admissions, and wraps.
    serial: u32,
}

pub(super) struct Member {
    pub(super) label: Label,
    pub(super) role: Role,
    /// Gives the order of admission, which keys do not: they are reused.
    serial: u32,
    pub(super) link: Link,
}

/// How cancellation reaches a member. Two variants take no more room than the waker alone.
pub(super) enum Link {
    /// A parked task that has opened no scope.
    Waker(Waker),
    /// A scope's node, or that of a task which has opened one. The node holds the waker.
    Node(Option<Arc<Node>>),
}

impl Member {
    pub(super) fn node(&self) -> Option<&Arc<Node>> {
        match &self.link {
            Link::Waker(_) => None,
            Link::Node(node) => node.as_ref(),
        }
    }

    pub(super) fn take_waker(&mut self) -> Option<Waker> {
        match mem::replace(&mut self.link, Link::Node(None)) {
            Link::Waker(waker) => Some(waker),
            node => {
                self.link = node;
                None
            }
        }
    }
}

/// A copy of one member.
pub(in crate::scope) struct MemberSnapshot {
    pub(in crate::scope) label: Label,
    pub(in crate::scope) role: Role,
    pub(in crate::scope) inner: Option<Arc<Node>>,
    /// How many members were admitted after this one.
    pub(in crate::scope) seniority: u32,
}

impl Members {
    /// Returns the member's key.
    #[inline]
    pub(super) fn insert(&mut self, label: Label, role: Role) -> u32 {
        let len = self.table.len();
        if len == self.table.capacity() {
            // Doubling would make the spare room the largest cost of a parked child.
            self.table.reserve_exact(if len < 1024 { len.max(4) } else { len / 4 });
        }
        self.serial = self.serial.wrapping_add(1);
        self.scopes += u32::from(role == Role::Scope);
        let member = Member { label, role, serial: self.serial, link: Link::Node(None) };
        self.table.insert(member).try_into().expect("fewer than 2^32 live children")
    }

    #[inline]
    pub(super) fn remove(&mut self, key: u32) -> Member {
        let member = self.table.remove(key as usize);
        self.scopes -= u32::from(member.role == Role::Scope);
        member
    }

    /// Takes an empty table that has grown large, for the caller to free outside the lock.
    pub(super) fn take_if_oversized(&mut self) -> Option<Self> {
        (self.table.capacity() > KEPT_CAPACITY).then(|| mem::take(self))
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: u32) -> &mut Member {
        &mut self.table[key as usize]
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.table.iter_mut().map(|(_, member)| member)
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(super) fn scopes(&self) -> Vec<Arc<Node>> {
        let scopes = self.table.iter().filter(|(_, member)| member.role == Role::Scope);
        scopes.take(self.scopes as usize).filter_map(|(_, member)| member.node().cloned()).collect()
    }

    pub(super) fn snapshot(&self) -> Vec<MemberSnapshot> {
        let copy = |(_, member): (_, &Member)| MemberSnapshot {
            label: member.label.clone(),
            role: member.role,
            inner: member.node().cloned(),
            seniority: self.serial.wrapping_sub(member.serial),
        };
        self.table.iter().map(copy).collect()
    }
}
