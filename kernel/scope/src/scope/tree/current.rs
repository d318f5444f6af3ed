//! The place in the tree of the code that is running on this thread.

use std::cell::{Cell, RefCell};
use std::iter::successors;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::label::{Label, Timestamp};
use super::node::{Membership, Node};
use super::snapshot::TaskTree;

/// How many forks share one reading of the clock, which costs a tenth of a fork.
const FORKS_PER_READING: u8 = 16;

thread_local! {
    /// A reading of the clock, and how many more forks may use it.
    static BURST: Cell<Option<(Timestamp, u8)>> = const { Cell::new(None) };
    static CURRENT: RefCell<Membership> = const { RefCell::new(Membership::NOWHERE) };
}

/// Runs `run` as the holder of `membership`.
#[inline]
pub(in crate::scope) fn enter<R>(membership: &mut Membership, run: impl FnOnce() -> R) -> R {
    let _entered = Entered::new(membership);
    run()
}

/// Moves the membership into the thread-local until this is dropped, so no reference count changes.
struct Entered<'a>(&'a mut Membership);

impl<'a> Entered<'a> {
    #[inline]
    fn new(membership: &'a mut Membership) -> Self {
        let mut entered = Self(membership);
        entered.swap();
        entered
    }

    #[inline]
    fn swap(&mut self) {
        // This fails only while the thread exits, and then it fails both ways.
        let _ = CURRENT.try_with(|current| mem::swap(&mut *current.borrow_mut(), self.0));
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        self.swap();
    }
}

/// As [`enter`], until the guard is dropped, for a scope's body. Its forks in one poll make a
/// burst. `now` is a reading of the clock, if the caller has just taken one.
#[inline]
pub(in crate::scope) fn enter_body(
    membership: &mut Membership,
    now: Option<Timestamp>,
) -> impl Sized {
    struct Burst;

    impl Drop for Burst {
        #[inline]
        fn drop(&mut self) {
            BURST.set(None);
        }
    }

    BURST.set(now.map(|now| (now, FORKS_PER_READING)));
    (Entered::new(membership), Burst)
}

/// The time of a fork into `scope`.
#[inline]
pub(in crate::scope) fn fork_time(scope: &Arc<Node>) -> Timestamp {
    if !with(|membership| membership.is_body_of(scope)) {
        return Timestamp::now();
    }
    let (now, left) = BURST.get().unwrap_or_else(|| (Timestamp::now(), FORKS_PER_READING));
    BURST.set((left > 1).then(|| (now, left - 1)));
    now
}

#[inline]
fn with<R>(read: impl Fn(&mut Membership) -> R) -> R {
    CURRENT
        .try_with(|current| read(&mut current.borrow_mut()))
        .unwrap_or_else(|_| read(&mut Membership::default()))
}

pub(in crate::scope) fn open(label: &Label, deadline: Option<Instant>) -> (Membership, Arc<Node>) {
    with(|membership| membership.open(label.clone(), deadline))
}

pub(in crate::scope) fn is_aborted() -> bool {
    with(|membership| membership.is_aborted())
}

/// The earliest deadline of the enclosing scopes, if any has one.
pub fn deadline() -> Option<Instant> {
    with(|membership| membership.nearest()?.deadline)
}

/// The time until [`deadline`]; zero once it has passed.
///
/// ```
/// use std::time::Duration;
/// use kernel::scope::{Builder, time_left};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let budget = Duration::from_secs(30);
/// let left = Builder::new().timeout(budget).run(async |s| {
///     Ok(s.fork(async { Ok(time_left()) }).await)
/// });
/// assert!(left.await?.is_some_and(|left| left <= budget));
/// assert_eq!(time_left(), None);
/// # Ok(()) }
/// ```
pub fn time_left() -> Option<Duration> {
    deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()))
}

/// A snapshot from the outermost enclosing scope down. It is empty outside any scope.
pub fn tree() -> TaskTree {
    let root =
        with(|membership| successors(membership.nearest(), |node| node.parent()).last().cloned());
    root.map_or_else(TaskTree::default, |root| TaskTree::of_scope(&root))
}
