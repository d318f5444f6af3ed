//! Every interleaving of the tree's operations, on the real `Node` and `Membership`.
//!
//! `RUSTFLAGS="--cfg kernel_loom" cargo test -p kernel --lib loom`

use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;

use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;

use super::label::{Label, Name, Role};
use super::node::{Level, Membership, Node};
use super::status::{ScopeFailure, Status};

fn model(run: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(run);
}

fn label() -> Label {
    Label::new(Name::Static("model"), Location::caller())
}

fn open(owner: &mut Membership) -> (Membership, Arc<Node>) {
    owner.open(label(), None)
}

fn fork(scope: &Arc<Node>) -> Option<Membership> {
    scope.admit(&label(), Role::Task)
}

/// What a task that never completes does. A lost wake shows as a deadlock.
fn park_until_cancelled(membership: &mut Membership) {
    block_on(poll_fn(|cx| {
        if membership.is_cancelled() || !membership.park(cx.waker()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }));
}

fn drain(scope: &Node) -> Level {
    block_on(poll_fn(|cx| scope.poll_empty(cx.waker(), true)))
}

/// A child's data. It is relaxed, so only the tree's own ordering makes a write visible.
#[derive(Clone)]
struct Work(Arc<AtomicBool>);

impl Work {
    fn new() -> Self {
        Self(Arc::new(AtomicBool::new(false)))
    }

    fn finish(&self) {
        self.0.store(true, Relaxed);
    }

    fn is_finished(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[test]
fn a_fork_that_races_a_cancel_is_refused_or_woken_and_awaited() {
    model(|| {
        let (_membership, scope) = open(&mut Membership::default());
        let work = Work::new();
        let forker = thread::spawn({
            let (scope, work) = (scope.clone(), work.clone());
            move || {
                let Some(mut membership) = fork(&scope) else { return false };
                park_until_cancelled(&mut membership);
                work.finish();
                true
            }
        });
        scope.cancel(Level::Cancelled);
        drain(&scope);
        let finished = work.is_finished();
        assert_eq!(forker.join().unwrap(), finished);
    });
}

#[test]
fn a_fork_that_races_the_close_is_refused_or_awaited() {
    model(|| {
        let (_membership, scope) = open(&mut Membership::default());
        let work = Work::new();
        let forker = thread::spawn({
            let (scope, work) = (scope.clone(), work.clone());
            move || fork(&scope).map(|_membership| work.finish()).is_some()
        });
        assert_eq!(drain(&scope), Level::Open);
        let finished = work.is_finished();
        assert_eq!(forker.join().unwrap(), finished);
    });
}

#[test]
fn a_completion_that_races_the_drop_of_its_scope_frees_the_outer_one() {
    model(|| {
        let (mut outer_membership, outer) = open(&mut Membership::default());
        let (inner_membership, inner) = open(&mut outer_membership);
        let (child, work) = (fork(&inner).unwrap(), Work::new());
        let completer = thread::spawn({
            let work = work.clone();
            move || {
                work.finish();
                drop(child);
            }
        });
        let dropper = thread::spawn(move || drop(inner_membership));
        drain(&outer);
        assert!(work.is_finished());
        completer.join().unwrap();
        dropper.join().unwrap();
    });
}

#[test]
fn a_drain_waits_for_the_grandchild_of_a_cancelled_child() {
    model(|| {
        let (_membership, outer) = open(&mut Membership::default());
        let mut child = fork(&outer).unwrap();
        let (work, forked) = (Work::new(), Arc::new(AtomicBool::new(false)));
        let owner = thread::spawn({
            let (work, forked) = (work.clone(), forked.clone());
            move || {
                let (inner_membership, inner) = open(&mut child);
                let grandchild = fork(&inner).map(|mut membership| {
                    forked.store(true, Relaxed);
                    thread::spawn(move || {
                        park_until_cancelled(&mut membership);
                        work.finish();
                    })
                });
                drop(inner_membership);
                drop(child);
                grandchild.into_iter().for_each(|thread| thread.join().unwrap());
            }
        });
        outer.cancel(Level::Aborted);
        drain(&outer);
        assert_eq!(work.is_finished(), forked.load(Relaxed));
        owner.join().unwrap();
    });
}

#[test]
fn a_cancel_reaches_a_scope_that_is_being_opened() {
    model(|| {
        let (_membership, outer) = open(&mut Membership::default());
        let mut child = fork(&outer).unwrap();
        let canceller = thread::spawn(move || outer.cancel(Level::Cancelled));
        let (_inner_membership, inner) = open(&mut child);
        // The owner never ends here, so only the cancel itself can wake the scope.
        block_on(poll_fn(|cx| {
            inner.watch(cx.waker());
            if inner.level() == Level::Aborted { Poll::Ready(()) } else { Poll::Pending }
        }));
        assert!(fork(&inner).is_none());
        canceller.join().unwrap();
    });
}

#[test]
fn a_scope_revoked_and_dropped_at_once_leaves_its_parent_once() {
    model(|| {
        let (_membership, outer) = open(&mut Membership::default());
        let mut child = fork(&outer).unwrap();
        let (escaped, inner) = open(&mut child);
        let (mut grandchild, work) = (fork(&inner).unwrap(), Work::new());
        let holder = thread::spawn(move || drop(escaped));
        let parked = thread::spawn({
            let work = work.clone();
            move || {
                park_until_cancelled(&mut grandchild);
                work.finish();
            }
        });
        drop(child);
        drain(&outer);
        assert!(work.is_finished());
        holder.join().unwrap();
        parked.join().unwrap();
    });
}

#[test]
fn a_task_that_opens_a_scope_is_woken_whether_it_parked_before_or_after() {
    for parks_first in [false, true] {
        model(move || {
            let (_membership, outer) = open(&mut Membership::default());
            let mut child = fork(&outer).unwrap();
            let canceller = thread::spawn(move || outer.cancel(Level::Cancelled));
            let mut inner = None;
            block_on(poll_fn(|cx| {
                if child.is_cancelled() || (parks_first && !child.park(cx.waker())) {
                    return Poll::Ready(());
                }
                inner.get_or_insert_with(|| open(&mut child));
                if child.park(cx.waker()) { Poll::Pending } else { Poll::Ready(()) }
            }));
            canceller.join().unwrap();
        });
    }
}

#[test]
fn a_panic_that_races_an_error_is_the_status() {
    model(|| {
        let (_membership, scope) = open(&mut Membership::default());
        let failures =
            [ScopeFailure::Error(Box::new("error")), ScopeFailure::Panic(Box::new("panic"))];
        let children = failures.map(|failure| (fork(&scope).unwrap(), failure));
        let threads = children.map(|(membership, failure)| {
            thread::spawn(move || membership.parent().unwrap().fail(failure))
        });
        assert_eq!(drain(&scope), Level::Aborted);
        assert!(matches!(scope.take_status(), Status::Failed(ScopeFailure::Panic(_))));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
