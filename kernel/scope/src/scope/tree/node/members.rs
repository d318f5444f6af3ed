//! A node's table of members. Every child costs one entry, so an entry is kept to four words.

use std::iter::once;
use std::num::NonZeroU32;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;
use std::{mem, ptr};

use slab::Slab;

use super::Node;
use crate::scope::tree::label::{Label, Name, Role, Timestamp};

/// An empty table with more room than this is freed, so a burst does not pin its memory.
const KEPT_CAPACITY: usize = 1024;

/// How many sites besides the latest are tried, for a loop that forks from several in turn.
const SITES_TRIED: u32 = 4;

#[derive(Default)]
pub(super) struct Members {
    table: Slab<Member>,
    sites: Slab<Site>,
    latest_site: u32,
    /// How many are scopes, to spare the search when there are none.
    scopes: u32,
    /// Counts admissions, and wraps.
    serial: u32,
}

pub(super) struct Member {
    site: u32,
    /// Gives the order of admission, which keys do not: they are reused. The slab marks a vacant
    /// entry with the zero.
    serial: NonZeroU32,
    started: Timestamp,
    pub(super) link: Link,
}

/// What the members that one line of code forks have in common.
struct Site {
    name: Name,
    location: &'static Location<'static>,
    role: Role,
    members: u32,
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
    /// Greater for a member that was admitted earlier.
    pub(in crate::scope) age_rank: u32,
}

impl Members {
    /// Returns the member's key.
    #[inline]
    pub(super) fn insert(&mut self, label: &Label, role: Role) -> u32 {
        let len = self.table.len();
        if len == self.table.capacity() {
            // Doubling would leave as much room spare as is in use.
            self.table.reserve_exact(if len < 1024 { len.max(4) } else { len / 4 });
        }
        let serial = NonZeroU32::new(self.serial.wrapping_add(1)).unwrap_or(NonZeroU32::MIN);
        self.serial = serial.get();
        self.scopes += u32::from(role == Role::Scope);
        let site = self.join_site(&label.name, label.location, role);
        let member = Member { site, serial, started: label.started, link: Link::Node(None) };
        narrow(self.table.insert(member))
    }

    /// Compares by address: a miss costs only an entry.
    #[inline]
    fn join_site(&mut self, name: &Name, location: &'static Location<'static>, role: Role) -> u32 {
        for key in once(self.latest_site).chain(0..SITES_TRIED) {
            if let Some(site) = self.sites.get_mut(key as usize)
                && ptr::eq(site.location, location)
                && site.name.ptr_eq(name)
                && site.role == role
            {
                site.members += 1;
                return key;
            }
        }
        if self.sites.is_empty() {
            // Most nodes never have a second.
            self.sites.reserve_exact(1);
        }
        let site = Site { name: name.clone(), location, role, members: 1 };
        self.latest_site = narrow(self.sites.insert(site));
        self.latest_site
    }

    #[inline]
    pub(super) fn remove(&mut self, key: u32) -> Member {
        let member = self.table.remove(key as usize);
        let site = &mut self.sites[member.site as usize];
        self.scopes -= u32::from(site.role == Role::Scope);
        site.members -= 1;
        if site.members == 0 {
            self.sites.remove(member.site as usize);
        }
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

    pub(super) fn label(&self, key: u32) -> Label {
        let member = &self.table[key as usize];
        let site = &self.sites[member.site as usize];
        Label { name: site.name.clone(), location: site.location, started: member.started }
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
        let nodes = self.table.iter().filter_map(|(_, member)| member.node());
        nodes.filter(|node| node.role == Role::Scope).take(self.scopes as usize).cloned().collect()
    }

    pub(super) fn snapshot(&self) -> Vec<MemberSnapshot> {
        let copy = |(key, member): (_, &Member)| MemberSnapshot {
            label: self.label(narrow(key)),
            role: self.sites[member.site as usize].role,
            inner: member.node().cloned(),
            age_rank: self.serial.wrapping_sub(member.serial.get()),
        };
        self.table.iter().map(copy).collect()
    }
}

#[inline]
fn narrow(key: usize) -> u32 {
    key.try_into().expect("fewer than 2^32 live children")
}
