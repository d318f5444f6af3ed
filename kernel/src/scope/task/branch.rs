//! How owners are linked to each other, and when one leaves its parent.
//!
//! A parent lists its children weakly. A child is kept alive by its handles, by its own children
//! and, once the handles are gone, by the waker that its node holds until the last task has ended.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Wake, Waker};

use slab::Slab;
use tokio::sync::Notify;

use crate::scope::tree::label::Label;
use crate::scope::tree::node::{Level, Node};
use crate::scope::tree::snapshot::TaskTree;

/// One owner's place among the others.
pub(super) struct Branch {
    pub(super) node: Arc<Node>,
    /// Only a subsystem shows in snapshots.
    shown: bool,
    /// With this branch's key among the parent's children.
    parent: Option<(Arc<Branch>, usize)>,
    children: Mutex<Children>,
    /// Shares the node's one waker among any number of waiters.
    emptied: Notify,
}

#[derive(Default)]
struct Children {
    /// Each with its position in the order of creation, since keys are reused.
    live: Slab<(u64, Weak<Branch>)>,
    created: u64,
}

impl Branch {
    pub(super) fn new(parent: Option<&Arc<Self>>, label: Label, shown: bool) -> Arc<Self> {
        let node = Node::root(label);
        let branch = Arc::new_cyclic(|this| {
            let parent = parent.map(|parent| {
                let mut children = parent.lock_children();
                children.created += 1;
                let entry = (children.created, this.clone());
                (parent.clone(), children.live.insert(entry))
            });
            Self { node, shown, parent, children: Mutex::default(), emptied: Notify::new() }
        });
        if let Some(parent) = parent {
            // The lock orders this against `cancel`, which skips a child that is not yet built.
            let cancelled = {
                let _children = parent.lock_children();
                parent.node.is_cancelled()
            };
            if cancelled {
                branch.cancel();
            }
        }
        branch
    }

    fn lock_children(&self) -> MutexGuard<'_, Children> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A copy, because dropping a child takes the lock.
    fn children(&self) -> Vec<Arc<Self>> {
        self.lock_children().live.iter().filter_map(|(_, (_, child))| child.upgrade()).collect()
    }

    fn children_from_oldest(&self) -> impl Iterator<Item = Arc<Self>> {
        let mut children: Vec<_> =
            self.lock_children().live.iter().map(|(_, child)| child.clone()).collect();
        children.sort_unstable_by_key(|&(position, _)| position);
        children.into_iter().filter_map(|(_, child)| child.upgrade())
    }

    /// Unless the node is empty, it holds this branch until it is, and then notifies the waiters.
    pub(super) fn hold_until_empty(self: &Arc<Self>) -> Poll<()> {
        self.node.poll_empty(&Waker::from(self.clone()), false).map(drop)
    }

    pub(super) fn cancel(&self) {
        self.node.cancel(Level::Aborted);
        self.children().iter().for_each(|child| child.cancel());
    }

    pub(super) fn is_idle(&self) -> bool {
        self.node.is_empty() && self.children().iter().all(|child| child.is_idle())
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
        if !self.node.is_empty() {
            busy.push(self.clone());
        }
        self.children().iter().for_each(|child| child.find_busy(busy));
    }

    pub(super) fn add_to(&self, tree: &mut TaskTree, mut parent: Option<usize>) {
        if self.shown {
            if self.node.is_cancelled() && self.is_idle() {
                return;
            }
            parent = Some(tree.add_subsystem(&self.node, parent));
        }
        tree.add_members(&self.node, parent);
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
            parent.lock_children().live.remove(*key);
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
            let task = group.node.admit(label(), Role::Task);
            assert!(group.hold_until_empty().is_pending());
            drop((child, group));
            assert!(!root.is_idle());
            drop(task);
        }
        let children = root.lock_children();
        assert!(children.live.is_empty() && children.live.capacity() <= 4);
    }
}
