//! The signal that graceful and blocking tasks watch.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

/// Tells a graceful or blocking task that it is time to clean up and return.
#[derive(Clone)]
pub struct Stopping(Arc<Signal>);

struct Signal {
    requested: AtomicBool,
    notify: Notify,
}

impl Stopping {
    pub(in crate::scope) fn new(requested: bool) -> Self {
        Self(Arc::new(Signal { requested: AtomicBool::new(requested), notify: Notify::new() }))
    }

    pub(in crate::scope) fn request(&self) {
        if !self.0.requested.swap(true, Ordering::AcqRel) {
            self.0.notify.notify_waiters();
        }
    }

    /// Whether the task has been asked to stop. One atomic load, so a tight loop may poll it.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.0.requested.load(Ordering::Acquire)
    }

    /// Completes once the task has been asked to stop, and at once from then on.
    ///
    /// # Cancel safety
    /// A request is never missed, however often this future is dropped.
    pub async fn requested(&self) {
        // Made before the check, because it hears every `notify_waiters` from its creation on.
        let notified = self.0.notify.notified();
        if !self.is_requested() {
            notified.await;
        }
    }
}

impl fmt::Debug for Stopping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopping").field("requested", &self.is_requested()).finish()
    }
}
