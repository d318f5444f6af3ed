//! The tree of tasks and scopes that every guarantee rests on.
//!
//! A member (a task, a scope) joins its parent before it starts, and holds a [`Membership`] until
//! all that it owned is dropped. If it still has members of its own then, it leaves with the last
//! of them. An empty node therefore has no descendants, however its members ended.
//!
//! Only one lock is held at a time, and nothing is woken or dropped under it.

mod members;
mod membership;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};

use tokio::time::Instant;

pub(in crate::scope) use self::members::MemberSnapshot;
use self::members::Members;
pub(in crate::scope) use self::membership::Membership;
use super::label::{Label, Role};
use super::panic::{ignore_panic, wake};
use super::status::{ScopeFailure, Status};
use super::stopping::Stopping;
use super::sync::{AtomicU8, Mutex, lock};
use crate::internal::problem;

/// How far a node's cancellation has gone. It only rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::scope) enum Level {
    Open,
    /// The forked children are cancelled. The code that runs as this node goes on.
    Cancelled,
    /// That code is to be dropped as well, so the scopes it opened are cancelled too.
    Aborted,
}

impl Level {
    /// What this level in a parent means for the node of a member.
    fn passed_to(self, role: Role) -> Self {
        match (role, self) {
            (Role::Graceful | Role::Blocking, _) | (_, Self::Open) => Self::Open,
            (Role::Scope | Role::Inline, Self::Cancelled) => Self::Open,
            _ => Self::Aborted,
        }
    }
}

pub(in crate::scope) struct Node {
    parent: Option<Arc<Node>>,
    /// This node's place among the members of `parent`.
    key: u32,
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
    members: Members,
    membership: MembershipState,
    /// Woken when the node is aborted and, if `draining`, when it becomes empty.
    watcher: Option<Waker>,
    draining: bool,
    /// The scope has seen its last member leave, so only a handle that escaped it can fork.
    closed: bool,
    stopping: Option<Stopping>,
    status: Status,
}

/// Who removes a node from its parent.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum MembershipState {
    #[default]
    Held,
    LeftToLastMember,
    Returned,
}

/// A copy of one node, for a snapshot.
pub(in crate::scope) struct NodeSnapshot {
    /// From the youngest.
    pub(in crate::scope) members: Vec<MemberSnapshot>,
    pub(in crate::scope) signalled: bool,
    pub(in crate::scope) draining: bool,
}

impl Node {
    fn new(
        parent: Option<(&Arc<Self>, u32)>,
        role: Role,
        label: Label,
        deadline: Option<Instant>,
        watcher: Option<Waker>,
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
            state: Mutex::new(State { watcher, ..State::default() }),
        })
    }

    /// The node of an owner. Nobody reads its status, so a failure that reaches it is logged.
    pub(in crate::scope) fn root(label: Label, level: Level) -> Arc<Self> {
        Arc::new(Self {
            parent: None,
            key: 0,
            role: Role::Scope,
            label,
            deadline: None,
            level: AtomicU8::new(level as u8),
            state: Mutex::new(State { status: Status::Taken, ..State::default() }),
        })
    }

    #[inline]
    pub(in crate::scope) fn parent(&self) -> Option<&Arc<Self>> {
        self.parent.as_ref()
    }

    #[inline]
    pub(in crate::scope) fn level(&self) -> Level {
        match self.level.load(Acquire) {
            0 => Level::Open,
            1 => Level::Cancelled,
            _ => Level::Aborted,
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
    pub(in crate::scope) fn admit(
        self: &Arc<Self>,
        label: &Label,
        role: Role,
    ) -> Option<Membership> {
        let mut state = lock(&self.state);
        if self.is_cancelled() && role != Role::Inline {
            let closed = state.closed;
            drop(state);
            if closed {
                self.warn_of_late_fork(label);
            }
            return None;
        }
        let key = state.members.insert(label, role);
        drop(state);
        Some(Membership::in_parent(self.clone(), key, role))
    }

    #[cold]
    fn warn_of_late_fork(&self, child: &Label) {
        let (scope, location) = (self.label.name.text(), child.location);
        ignore_panic(|| {
            problem!(target: "kernel::scope", WARN, scope = scope, location = display(&location), "a fork did not run: its scope had returned");
        });
    }

    /// Raises the level of this node and of the descendants that it reaches.
    pub(in crate::scope) fn cancel(&self, level: Level) {
        let mut below = Vec::new();
        self.raise(level, &mut below);
        abort_all(below);
    }

    fn raise(&self, level: Level, below: &mut Vec<Arc<Self>>) {
        let mut state = lock(&self.state);
        if self.level() >= level {
            return;
        }
        self.level.store(level as u8, Release);
        let mut wakers = Vec::with_capacity(state.members.len());
        for member in state.members.iter_mut() {
            wakers.extend(member.take_waker());
            let reached = member.node().filter(|node| level.passed_to(node.role) == Level::Aborted);
            below.extend(reached.cloned());
        }
        let watcher = if level == Level::Aborted { state.watcher.clone() } else { None };
        let stopping = state.stopping.clone();
        drop(state);
        stopping.and_then(|stopping| ignore_panic(|| stopping.request()));
        watcher.into_iter().chain(wakers).for_each(wake);
    }

    /// Ends the scopes that this node's code opened and neither finished nor dropped.
    pub(in crate::scope) fn end_leaked_scopes(&self) {
        let leaked = lock(&self.state).members.scopes();
        end_all(leaked);
    }

    /// Records why the node ends, and aborts it. Where nobody will read that, it is only logged:
    /// an owner must not lose its other tasks unannounced.
    pub(in crate::scope) fn fail(&self, failure: ScopeFailure) {
        let mut state = lock(&self.state);
        let awaited = !matches!(state.status, Status::Taken);
        let unreturned = state.status.offer(failure);
        drop(state);
        if awaited {
            self.cancel(Level::Aborted);
        }
        if let Some(failure) = unreturned {
            failure.log(&self.label);
        }
    }

    /// Aborts the node because its policy asked to, which is not a failure.
    pub(in crate::scope) fn cancel_by_policy(&self) {
        lock(&self.state).status.cancel_by_policy();
        self.cancel(Level::Aborted);
    }

    /// Takes the status. Failures that come later are logged.
    pub(in crate::scope) fn take_status(&self) -> Status {
        mem::replace(&mut lock(&self.state).status, Status::Taken)
    }

    /// The signal that is requested, at the latest, when this node is cancelled.
    pub(in crate::scope) fn stopping(&self) -> Stopping {
        let mut state = lock(&self.state);
        state.stopping.get_or_insert_with(|| Stopping::new(self.is_cancelled())).clone()
    }

    /// Asks for a wake when the node is aborted. The caller reads the level afterwards.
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
            state.closed = true;
            self.level.store(level.max(Level::Cancelled) as u8, Release);
        }
        drop(state);
        if empty { Poll::Ready(level) } else { Poll::Pending }
    }

    pub(in crate::scope) fn snapshot(&self) -> NodeSnapshot {
        let state = lock(&self.state);
        let mut members = state.members.snapshot();
        let signalled = state.stopping.as_ref().is_some_and(Stopping::is_requested);
        let draining = state.membership != MembershipState::Held || state.draining;
        drop(state);
        members.sort_unstable_by_key(|member| member.age_rank);
        NodeSnapshot { members, signalled, draining }
    }

    /// The member is gone, or has leaked its membership. Returns the scopes that it leaves behind.
    fn end(&self) -> Vec<Arc<Self>> {
        let mut state = lock(&self.state);
        if state.membership != MembershipState::Held {
            return Vec::new();
        }
        if state.members.is_empty() {
            state.membership = MembershipState::Returned;
            self.level.store(Level::Aborted as u8, Release);
            let watcher = state.watcher.take();
            drop(state);
            watcher.into_iter().for_each(wake);
            self.parent.iter().for_each(|parent| parent.release(self.key));
            return Vec::new();
        }
        state.membership = MembershipState::LeftToLastMember;
        // In the same step: once this node has emptied and left its parent, nothing may get in.
        self.level.store(self.level().max(Level::Cancelled) as u8, Release);
        let nested = state.members.scopes();
        drop(state);
        self.cancel(Level::Aborted);
        nested
    }

    /// Removes a member, and then each ended ancestor that this leaves empty.
    fn release(&self, mut key: u32) {
        let mut node = self;
        loop {
            let mut state = lock(&node.state);
            let _member = state.members.remove(key);
            if !state.members.is_empty() {
                drop(state);
                return;
            }
            let _table = state.members.take_if_oversized();
            let watcher = if mem::take(&mut state.draining) { state.watcher.take() } else { None };
            let ended = state.membership == MembershipState::LeftToLastMember;
            if ended {
                state.membership = MembershipState::Returned;
            }
            drop(state);
            if let Some(watcher) = watcher {
                wake(watcher);
            }
            match &node.parent {
                Some(parent) if ended => (node, key) = (parent, node.key),
                _ => return,
            }
        }
    }
}

fn abort_all(mut nodes: Vec<Arc<Node>>) {
    while let Some(node) = nodes.pop() {
        node.raise(Level::Aborted, &mut nodes);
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
