//! How owners are linked to each other, and when one leaves its parent.
//!
//! A parent lists its children weakly. A child is kept alive by its handles, by its own children
//! and, once the handles are gone, by the waker that its node holds until the last task has ended.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::task::{Poll, Wake, Waker};

use slab::Slab;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use crate::scope::tree::label::Label;
use crate::scope::tree::node::{Level, Node};
use crate::scope::tree::snapshot::TaskTree;

/// What the handles to one owner share.
pub(super) struct Branch {
    pub(super) label: Label,
    /// For a spawn from a thread that is not the runtime's.
    pub(super) runtime: Option<Handle>,
    /// How many graceful tasks are alive.
    pub(super) graceful: OnceLock<watch::Sender<usize>>,
    /// Made on first use, since many owners only hold others.
    node: OnceLock<Arc<Node>>,
    /// Only a subsystem shows in snapshots.
    shown: bool,
    /// With this branch's key among the parent's children.
    parent: Option<(Arc<Branch>, usize)>,
    state: Mutex<State>,
    /// Shares the node's one waker among any number of waiters.
    emptied: Notify,
}

/// A child and the node are made under this lock, so each either is seen by `cancel` or starts
/// out cancelled.
#[derive(Default)]
struct State {
    cancelled: bool,
    /// Each with its position in the order of creation, since keys are reused.
    children: Slab<(u64, Weak<Branch>)>,
    created: u64,
}

impl Branch {
    pub(super) fn new(parent: Option<&Arc<Self>>, label: Label, shown: bool) -> Arc<Self> {
        let runtime = Handle::try_current().ok();
        let build = |parent, cancelled| {
            Arc::new(Self {
                label,
                runtime,
                graceful: OnceLock::new(),
                node: OnceLock::new(),
                shown,
                parent,
                state: Mutex::new(State { cancelled, ..State::default() }),
                emptied: Notify::new(),
            })
        };
        let Some(parent) = parent else { return build(None, false) };
        let state = &mut *parent.lock();
        let entry = state.children.vacant_entry();
        let branch = build(Some((parent.clone(), entry.key())), state.cancelled);
        state.created += 1;
        entry.insert((state.created, Arc::downgrade(&branch)));
        branch
    }

    pub(super) fn node(&self) -> &Arc<Node> {
        self.node.get().unwrap_or_else(|| {
            let state = self.lock();
            let level = if state.cancelled { Level::Aborted } else { Level::Open };
            self.node.get_or_init(|| Node::root(self.label.clone(), level))
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A copy, because dropping a child takes the lock.
    fn children(&self) -> Vec<Arc<Self>> {
        self.lock().children.iter().filter_map(|(_, (_, child))| child.upgrade()).collect()
    }

    fn children_from_oldest(&self) -> impl Iterator<Item = Arc<Self>> {
        let mut children: Vec<_> =
            self.lock().children.iter().map(|(_, child)| child.clone()).collect();
        children.sort_unstable_by_key(|&(position, _)| position);
        children.into_iter().filter_map(|(_, child)| child.upgrade())
    }

    fn has_members(&self) -> bool {
        self.node.get().is_some_and(|node| !node.is_empty())
    }

    /// Unless the node is empty, it holds this branch until it is, and then notifies the waiters.
    pub(super) fn hold_until_empty(self: &Arc<Self>) -> Poll<()> {
        let Some(node) = self.node.get() else { return Poll::Ready(()) };
        node.poll_empty(&Waker::from(self.clone()), false).map(drop)
    }

    pub(super) fn cancel(&self) {
        self.lock().cancelled = true;
        if let Some(node) = self.node.get() {
            node.cancel(Level::Aborted);
        }
        self.children().iter().for_each(|child| child.cancel());
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.has_members() && self.children().iter().all(|child| child.is_idle())
    }

    pub(super) async fn drained(self: &Arc<Self>) {
        loop {
            let mut busy = Vec::new();
            self.find_busy(&mut busy);
            if busy.is_empty() {
                return;
            }
            for branch in busy {
                let notified = branch.emptied.notified();
                if branch.hold_until_empty().is_pending() {
                    notified.await;
                }
            }
        }
    }

    fn find_busy(self: &Arc<Self>, busy: &mut Vec<Arc<Self>>) {
        if self.has_members() {
            busy.push(self.clone());
        }
        self.children().iter().for_each(|child| child.find_busy(busy));
    }

    pub(super) fn add_to(&self, tree: &mut TaskTree, mut parent: Option<usize>) {
        if self.shown {
            let cancelled = self.lock().cancelled;
            if cancelled && self.is_idle() {
                return;
            }
            parent = Some(tree.add_subsystem(self.label.clone(), cancelled, parent));
        }
        if let Some(node) = self.node.get() {
            tree.add_members(node, parent);
        }
        self.children_from_oldest().for_each(|child| child.add_to(tree, parent));
    }
}

impl Wake for Branch {
    fn wake(self: Arc<Self>) {
        self.emptied.notify_waiters();
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        if let Some((parent, key)) = &self.parent {
            parent.lock().children.remove(*key);
        }
    }
}

#[cfg(all(test, not(kernel_loom)))]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::scope::tree::label::{Name, Role};

    fn label() -> Label {
        Label::new(Name::Static("test"), Location::caller())
    }

    #[test]
    fn generations_of_a_child_reuse_one_entry() {
        let root = Branch::new(None, label(), false);
        for _ in 0..10_000 {
            let child = Branch::new(Some(&root), label(), true);
            let group = Branch::new(Some(&child), label(), false);
            let task = group.node().admit(&label(), Role::Task);
            assert!(group.hold_until_empty().is_pending());
            drop((child, group));
            assert!(!root.is_idle());
            drop(task);
        }
        let children = &root.lock().children;
        assert!(children.is_empty() && children.capacity() <= 4);
    }

    #[test]
    fn a_cancel_holds_for_nodes_and_children_that_are_made_later() {
        let root = Branch::new(None, label(), false);
        let earlier = Branch::new(Some(&root), label(), false);
        root.cancel();
        let later = Branch::new(Some(&earlier), label(), false);
        for branch in [root, earlier, later] {
            assert!(branch.node().admit(&label(), Role::Task).is_none());
            assert!(branch.node().stopping().is_requested());
        }
    }
}
