//! The signal that graceful and blocking tasks watch.

use std::fmt;
use std::sync::Arc;

use tokio::sync::SetOnce;

/// Tells a graceful or blocking task that it is time to clean up and return.
#[derive(Clone)]
pub struct Stopping(Arc<SetOnce<()>>);

impl Stopping {
    pub(in crate::scope) fn new(requested: bool) -> Self {
        Self(Arc::new(SetOnce::new_with(requested.then_some(()))))
    }

    pub(in crate::scope) fn request(&self) {
        let _ = self.0.set(());
    }

    /// Whether the task has been asked to stop. One atomic load, so a tight loop may poll it.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.0.initialized()
    }

    /// Completes once the task has been asked to stop, and at once from then on.
    ///
    /// # Cancel safety
    /// A request is never missed, however often this future is dropped.
    pub async fn requested(&self) {
        self.0.wait().await;
    }
}

impl fmt::Debug for Stopping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopping").field("requested", &self.is_requested()).finish()
    }
}
