//! The tree of leases that every guarantee rests on.
//!
//! A member (a task, a scope) takes a [`Lease`] in its parent before it exists and gives it back
//! after all it owned is dropped. If it has members of its own, the last of them gives the lease
//! back instead. An empty node therefore has no descendants, however its members ended.
//!
//! Only one lock is held at a time, and nothing is woken or dropped under it.

mod lease;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};

use slab::Slab;
use tokio::time::Instant;

pub(in crate::scope) use self::lease::Lease;
use super::label::{Label, Role};
use super::stopping::Stopping;
use super::sync::{AtomicU8, Mutex, lock};
use super::verdict::{ScopeFailure, Verdict};

/// An empty table with more room than this is freed, so a burst does not pin its memory.
const KEPT_CAPACITY: usize = 1024;

/// How far a node's cancellation has gone. It only rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::scope) enum Level {
    Open,
    /// The forked children are cancelled. The code that runs as this node goes on.
    Cancelled,
    /// That code is to be dropped as well, so the scopes it opened are cancelled too.
    Doomed,
}

impl Level {
    /// What this level in a parent means for the node of a member.
    fn passed_to(self, role: Role) -> Self {
        match (role, self) {
            (Role::Graceful | Role::Blocking, _) | (_, Self::Open) => Self::Open,
            (Role::Scope | Role::Inline, Self::Cancelled) => Self::Open,
            _ => Self::Doomed,
        }
    }
}

pub(in crate::scope) struct Node {
    parent: Option<Arc<Node>>,
    /// This node's place among the members of `parent`.
    key: usize,
    pub(in crate::scope) role: Role,
    pub(in crate::scope) label: Label,
    /// The earliest deadline of this node and its ancestors.
    pub(in crate::scope) deadline: Option<Instant>,
    /// Written under the lock; read without it on every poll.
    level: AtomicU8,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    members: Slab<Member>,
    /// How many members are scopes, to spare the search when there are none.
    scopes: usize,
    /// Counts admissions, and wraps.
    serial: u32,
    tenure: Tenure,
    /// Woken when the node is doomed and, if `draining`, when it becomes empty.
    watcher: Option<Waker>,
    draining: bool,
    stopping: Option<Stopping>,
    verdict: Verdict,
}

/// Who is to give a node's lease back.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Tenure {
    #[default]
    Holder,
    LastMember,
    Returned,
}

struct Member {
    label: Label,
    role: Role,
    /// Tells this member from others that had its key, and gives the order of admission.
    serial: u32,
    /// Whether the task or its `Fork` has already said that the other is to drop the value.
    value_passed: bool,
    /// Set when the task first parks.
    waker: Option<Waker>,
    /// A task gets a node of its own only once it opens a scope.
    inner: Option<Arc<Node>>,
}

/// Names one member of a node.
#[derive(Clone, Copy, Default)]
pub(in crate::scope) struct Ticket {
    key: u32,
    serial: u32,
}

impl Ticket {
    #[inline]
    fn key(self) -> usize {
        self.key as usize
    }
}

/// A copy of one member, for a snapshot.
pub(in crate::scope) struct Seen {
    pub(in crate::scope) label: Label,
    pub(in crate::scope) role: Role,
    pub(in crate::scope) inner: Option<Arc<Node>>,
}

/// A copy of one node, for a snapshot.
pub(in crate::scope) struct Contents {
    /// From the youngest.
    pub(in crate::scope) members: Vec<Seen>,
    pub(in crate::scope) signalled: bool,
    pub(in crate::scope) draining: bool,
}

impl State {
    fn nested_scopes(&self) -> Vec<Arc<Node>> {
        let scopes = self.members.iter().filter(|(_, member)| member.role == Role::Scope);
        scopes.take(self.scopes).filter_map(|(_, member)| member.inner.clone()).collect()
    }

    #[inline]
    fn insert(&mut self, label: Label, role: Role) -> Ticket {
        let len = self.members.len();
        if len == self.members.capacity() {
            // Doubling would make the spare room the largest cost of a parked child.
            self.members.reserve_exact(if len < 256 { len.max(4) } else { len / 2 });
        }
        self.serial = self.serial.wrapping_add(1);
        let serial = self.serial;
        let member = Member { label, role, serial, value_passed: false, waker: None, inner: None };
        let key = self.members.insert(member).try_into().expect("fewer than 2^32 live children");
        Ticket { key, serial }
    }
}

impl Node {
    fn new(
        parent: Option<(&Arc<Self>, usize)>,
        role: Role,
        label: Label,
        deadline: Option<Instant>,
    ) -> Arc<Self> {
        let inherited = parent.and_then(|(parent, _)| parent.deadline);
        let level = match parent {
            // A cancelled owner still runs its clean-up inline.
            Some((parent, _)) if role != Role::Inline => parent.level().passed_to(role),
            _ => Level::Open,
        };
        Arc::new(Self {
            parent: parent.map(|(parent, _)| parent.clone()),
            key: parent.map_or(0, |(_, key)| key),
            role,
            label,
            deadline: deadline.into_iter().chain(inherited).min(),
            level: AtomicU8::new(level as u8),
            state: Mutex::new(State::default()),
        })
    }

    pub(in crate::scope) fn root(label: Label) -> Arc<Self> {
        Self::new(None, Role::Scope, label, None)
    }

    pub(in crate::scope) fn parent(&self) -> Option<&Arc<Self>> {
        self.parent.as_ref()
    }

    #[inline]
    pub(in crate::scope) fn level(&self) -> Level {
        match self.level.load(Acquire) {
            0 => Level::Open,
            1 => Level::Cancelled,
            _ => Level::Doomed,
        }
    }

    #[inline]
    pub(in crate::scope) fn is_cancelled(&self) -> bool {
        self.level() != Level::Open
    }

    pub(in crate::scope) fn is_empty(&self) -> bool {
        lock(&self.state).members.is_empty()
    }

    /// Admits a member. After cancellation only an inline one gets in.
    #[inline]
    pub(in crate::scope) fn admit(self: &Arc<Self>, label: Label, role: Role) -> Option<Lease> {
        let mut state = lock(&self.state);
        if self.is_cancelled() && role != Role::Inline {
            return None;
        }
        let ticket = state.insert(label, role);
        drop(state);
        Some(Lease { parent: Some(self.clone()), ticket, inner: None })
    }

    /// A finishing task and its dropped `Fork` each try to leave the value to the other. Only the
    /// first succeeds, and none does once the member has left.
    #[inline]
    pub(in crate::scope) fn pass_value(&self, ticket: Ticket) -> bool {
        let mut state = lock(&self.state);
        let member = state.members.get_mut(ticket.key());
        member.is_some_and(|member| {
            member.serial == ticket.serial && !mem::replace(&mut member.value_passed, true)
        })
    }

    /// Raises the level of this node and of the descendants that it reaches.
    pub(in crate::scope) fn cancel(&self, level: Level) {
        let mut below = Vec::new();
        self.raise(level, &mut below);
        doom_all(below);
    }

    fn raise(&self, level: Level, below: &mut Vec<Arc<Self>>) {
        let mut state = lock(&self.state);
        if self.level() >= level {
            return;
        }
        self.level.store(level as u8, Release);
        let mut wakers = Vec::with_capacity(state.members.len());
        for (_, member) in &mut state.members {
            wakers.extend(member.waker.take());
            if level.passed_to(member.role) == Level::Doomed {
                below.extend(member.inner.clone());
            }
        }
        let watcher = if level == Level::Doomed { state.watcher.clone() } else { None };
        let stopping = state.stopping.clone();
        drop(state);
        stopping.inspect(Stopping::request);
        watcher.into_iter().chain(wakers).for_each(Waker::wake);
    }

    /// Ends the scopes that this node's code opened and neither finished nor dropped.
    pub(in crate::scope) fn revoke_scopes(&self) {
        let leaked = lock(&self.state).nested_scopes();
        end_all(leaked);
    }

    /// Records why the node ends, and dooms it.
    pub(in crate::scope) fn fail(&self, failure: ScopeFailure) {
        let unreturned = lock(&self.state).verdict.offer(failure);
        self.cancel(Level::Doomed);
        if let Some(failure) = unreturned {
            failure.log(&self.label);
        }
    }

    /// Dooms the node at its policy's wish, which is no failure.
    pub(in crate::scope) fn settle(&self) {
        lock(&self.state).verdict.settle();
        self.cancel(Level::Doomed);
    }

    /// Takes the verdict. Failures that come later are logged.
    pub(in crate::scope) fn take_verdict(&self) -> Verdict {
        mem::replace(&mut lock(&self.state).verdict, Verdict::Taken)
    }

    /// The signal that is requested, at the latest, when this node is cancelled.
    pub(in crate::scope) fn stopping(&self) -> Stopping {
        let mut state = lock(&self.state);
        state.stopping.get_or_insert_with(|| Stopping::new(self.is_cancelled())).clone()
    }

    /// Asks for a wake when the node is doomed. The caller reads the level afterwards.
    pub(in crate::scope) fn watch(&self, waker: &Waker) {
        let waker = waker.clone();
        let _previous = lock(&self.state).watcher.replace(waker);
    }

    /// Ready when no descendant is left. With `close`, the same step refuses later members, and
    /// the level returned is the one from before.
    pub(in crate::scope) fn poll_empty(&self, waker: &Waker, close: bool) -> Poll<Level> {
        let mut state = lock(&self.state);
        let empty = state.members.is_empty();
        let level = self.level();
        state.draining = !empty;
        let _previous =
            if empty { state.watcher.take() } else { state.watcher.replace(waker.clone()) };
        if empty && close {
            self.level.store(level.max(Level::Cancelled) as u8, Release);
        }
        drop(state);
        if empty { Poll::Ready(level) } else { Poll::Pending }
    }

    pub(in crate::scope) fn contents(&self) -> Contents {
        let state = lock(&self.state);
        let copy = |(_, member): (_, &Member)| {
            let (label, inner) = (member.label.clone(), member.inner.clone());
            (state.serial.wrapping_sub(member.serial), Seen { label, role: member.role, inner })
        };
        let mut members: Vec<_> = state.members.iter().map(copy).collect();
        let signalled = state.stopping.as_ref().is_some_and(Stopping::is_requested);
        let draining = state.tenure != Tenure::Holder || state.draining;
        drop(state);
        members.sort_unstable_by_key(|&(admitted_since, _)| admitted_since);
        Contents {
            members: members.into_iter().map(|(_, seen)| seen).collect(),
            signalled,
            draining,
        }
    }

    /// The holder of the lease is gone, or has leaked it. Returns the scopes that it leaves behind.
    fn end(&self) -> Vec<Arc<Self>> {
        let mut state = lock(&self.state);
        if state.tenure != Tenure::Holder {
            return Vec::new();
        }
        if state.members.is_empty() {
            state.tenure = Tenure::Returned;
            self.level.store(Level::Doomed as u8, Release);
            let watcher = state.watcher.take();
            drop(state);
            watcher.into_iter().for_each(Waker::wake);
            self.parent.iter().for_each(|parent| parent.release(self.key));
            return Vec::new();
        }
        state.tenure = Tenure::LastMember;
        // In the same step: once this node has emptied and left its parent, nothing may get in.
        self.level.store(self.level().max(Level::Cancelled) as u8, Release);
        let nested = state.nested_scopes();
        drop(state);
        self.cancel(Level::Doomed);
        nested
    }

    /// Removes a member, and then each ended ancestor that this leaves empty.
    fn release(&self, mut key: usize) {
        let mut node = self;
        loop {
            let mut state = lock(&node.state);
            let member = state.members.remove(key);
            state.scopes -= usize::from(member.role == Role::Scope);
            if !state.members.is_empty() {
                drop(state);
                return;
            }
            let oversized = state.members.capacity() > KEPT_CAPACITY;
            let _table = oversized.then(|| mem::take(&mut state.members));
            let watcher = if mem::take(&mut state.draining) { state.watcher.take() } else { None };
            let ended = state.tenure == Tenure::LastMember;
            if ended {
                state.tenure = Tenure::Returned;
            }
            drop(state);
            if let Some(watcher) = watcher {
                watcher.wake();
            }
            match &node.parent {
                Some(parent) if ended => (node, key) = (parent, node.key),
                _ => return,
            }
        }
    }
}

fn doom_all(mut nodes: Vec<Arc<Node>>) {
    while let Some(node) = nodes.pop() {
        node.raise(Level::Doomed, &mut nodes);
    }
}

fn end_all(mut nodes: Vec<Arc<Node>>) {
    while let Some(node) = nodes.pop() {
        nodes.extend(node.end());
    }
}

/// Unlinks the ancestors in a loop: a deep tree would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut node) = next.and_then(Arc::into_inner) {
            next = node.parent.take();
        }
    }
}
