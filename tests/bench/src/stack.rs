//! What a careful tokio user writes by hand to get near a scope's guarantees.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

/// The value that children inherit, here and under a scope.
pub struct Request;
impl kernel::Context for Request {}

tokio::task_local! {
    static REQUEST: Arc<Request>;
}

pub async fn with_request<T>(work: impl Future<Output = T>) -> T {
    REQUEST.scope(Arc::new(Request), work).await
}

/// `JoinSet` + `TaskTracker` + cancellation token + task-local + span.
pub struct Stack<T> {
    set: JoinSet<Option<Result<T>>>,
    tracker: TaskTracker,
    token: CancellationToken,
}

impl<T: Send + 'static> Stack<T> {
    pub fn new() -> Self {
        Self { set: JoinSet::new(), tracker: TaskTracker::new(), token: CancellationToken::new() }
    }

    pub fn fork(&mut self, child: impl Future<Output = Result<T>> + Send + 'static) {
        let child = self.token.child_token().run_until_cancelled_owned(child);
        let child = REQUEST.scope(REQUEST.get(), child).in_current_span();
        self.set.spawn(self.tracker.track_future(child));
    }

    pub async fn next(&mut self) -> Option<Result<T>> {
        let joined = self.set.join_next().await?;
        Some(joined.map_err(Into::into).and_then(|ran| ran.context("cancelled")?))
    }

    /// Cancels what is left and waits for it.
    pub async fn close(mut self) {
        self.token.cancel();
        while self.set.join_next().await.is_some() {}
        self.tracker.close();
        self.tracker.wait().await;
    }
}
