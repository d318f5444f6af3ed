//! Moves orders from `placed` to `fulfilled`. Selecting it alone gives the worker role.

use std::sync::Arc;

use kernel::Restart;
use tokio::sync::broadcast::error::RecvError;

use crate::events::Events;
use crate::order::{OrderId, Status};
use crate::store::OrderStore;

/// Each step is one transaction, so the task can be cancelled or killed at any point.
#[kernel::task(restart = Restart::new(), phase = Runtime, name = "Flow")]
async fn fulfil(store: Arc<dyn OrderStore>, events: &Events) -> kernel::Result<()> {
    // Subscribing first leaves no gap between what the store has and what the feed brings.
    let mut events = events.subscribe();
    resume(&*store).await?;
    loop {
        match events.recv().await {
            Ok(event) if event.status == Status::Placed => finish(&*store, event.order_id).await?,
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => resume(&*store).await?,
            Err(RecvError::Closed) => return Ok(()),
        }
    }
}

/// Finishes the orders that nobody was listening for.
async fn resume(store: &dyn OrderStore) -> kernel::Result<()> {
    loop {
        let unfinished = store.unfinished().await?;
        if unfinished.is_empty() {
            return Ok(());
        }
        for id in unfinished {
            finish(store, id).await?;
        }
    }
}

async fn finish(store: &dyn OrderStore, id: OrderId) -> kernel::Result<()> {
    if store.fulfil(id).await? {
        tracing::debug!(order = id, "fulfilled");
    }
    Ok(())
}
