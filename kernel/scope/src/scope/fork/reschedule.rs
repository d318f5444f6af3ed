//! Lets whatever has cancelled the running code drop it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::Handle;
use tokio::task::yield_now;

/// Completes only if the calling task is scheduled again by a runtime that is not shutting down.
///
/// A plain yield is not enough. A `select!` in a loop polls it again within one poll of the task,
/// before a cancelled ancestor has had its turn. And a worker goes on polling for a while after its
/// runtime has begun to drop tasks. Outside a runtime's workers this is a plain yield.
pub(super) async fn reschedule() {
    let resumed = Arc::new(AtomicBool::new(false));
    poll_fn(|cx| {
        if resumed.load(Acquire) {
            return Poll::Ready(());
        }
        // On every poll, since the future may have moved to another task or runtime.
        let (task, deferred) = (cx.waker().clone(), AtomicBool::new(false));
        let relay = Arc::new(Relay { task, resumed: resumed.clone(), deferred });
        let _ = pin!(yield_now()).poll(&mut Context::from_waker(&Waker::from(relay.clone())));
        relay.deferred.store(true, Release);
        Poll::Pending
    })
    .await;
}

/// Takes the wake of a yield, which a worker delivers after the task's poll has returned.
struct Relay {
    task: Waker,
    resumed: Arc<AtomicBool>,
    /// Still `false` in a wake from within the yield, which means that this thread is no worker.
    deferred: AtomicBool,
}

impl Relay {
    fn resume(&self) {
        self.resumed.store(true, Release);
        self.task.wake_by_ref();
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        match Handle::try_current() {
            // A runtime refuses new tasks before it drops the first of those that it has.
            Ok(runtime) if self.deferred.load(Acquire) => {
                runtime.spawn(async move { self.resume() });
            }
            _ => self.resume(),
        }
    }
}
