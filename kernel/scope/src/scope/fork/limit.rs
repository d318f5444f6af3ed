//! Back-pressure on the forking side.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bounds how many children run at once. Clones share the bound, across scopes too.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let limit = kernel::scope::Limit::new(8);
/// kernel::scope(async |s| {
///     for page in 0..100 {
///         s.fork(limit.admit(async move { Ok(page) }).await);
///     }
///     Ok(())
/// })
/// .await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Limit(Arc<Semaphore>);

impl Limit {
    /// Allows `at_once` admitted futures to exist at a time.
    ///
    /// # Panics
    /// If `at_once` is 0, which would never admit anything.
    #[track_caller]
    pub fn new(at_once: usize) -> Self {
        assert!(at_once > 0, "a limit must allow at least one child at once");
        Self(Arc::new(Semaphore::new(at_once.min(Semaphore::MAX_PERMITS))))
    }

    /// Waits for a free place, first come first served. The future that is returned holds the place
    /// until it is dropped, which for a child is when it ends.
    ///
    /// # Cancel safety
    /// Dropping this future drops `future` and takes no place.
    pub async fn admit<F: Future>(&self, future: F) -> Admitted<F> {
        let place = self.0.clone().acquire_owned().await.expect("the semaphore is never closed");
        Admitted { future, place }
    }
}

pin_project_lite::pin_project! {
    /// A future that holds a place in a [`Limit`].
    #[must_use = "futures do nothing unless awaited or forked"]
    pub struct Admitted<F> {
        #[pin]
        future: F,
        place: OwnedSemaphorePermit,
    }
}

impl<F: Future> Future for Admitted<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<F> fmt::Debug for Admitted<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admitted").finish_non_exhaustive()
    }
}
