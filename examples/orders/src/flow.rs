//! Moves orders from `placed` to `fulfilled`. Selecting it alone gives the worker role.

use std::sync::Arc;

use kernel::Restart;
use kernel::prelude::*;
use tokio::sync::broadcast::error::RecvError;

use crate::events::{Events, Feed};
use crate::logging::Logging;
use crate::order::{OrderId, Status};
use crate::persistence::Persistence;
use crate::store::OrderStore;

#[subsystem(phase = Runtime, depends_on = [Events, Logging, Persistence])]
pub struct Flow {
    store: Arc<dyn OrderStore>,
    feed: Feed,
}

impl Lifecycle for Flow {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { store: cx.get(), feed: cx.get() })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let (store, feed) = (self.store.clone(), self.feed.clone());
        // Each step is one transaction, so the task can be cancelled or killed at any point.
        cx.spawn_supervised("fulfil", Restart::new(), move || work(store.clone(), feed.clone()));
        Ok(())
    }
}

async fn work(store: Arc<dyn OrderStore>, feed: Feed) -> kernel::Result<()> {
    // Subscribing first leaves no gap between what the store has and what the feed brings.
    let mut events = feed.subscribe();
    resume(&*store).await?;
    loop {
        match events.recv().await {
            Ok(event) if event.status == Status::Placed => fulfil(&*store, event.order_id).await?,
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
            fulfil(store, id).await?;
        }
    }
}

async fn fulfil(store: &dyn OrderStore, id: OrderId) -> kernel::Result<()> {
    if store.fulfil(id).await? {
        tracing::debug!(order = id, "fulfilled");
    }
    Ok(())
}
