//! Moves orders from `placed` to `fulfilled`. Selecting it alone gives the worker role.

use std::sync::Arc;

use kernel::Restart;
use kernel::prelude::*;
use tokio::sync::broadcast::error::RecvError;

use crate::events::Events;
use crate::order::{OrderId, Status};
use crate::store::OrderStore;

#[subsystem(phase = Runtime)]
pub struct Flow {
    #[inject]
    store: Arc<dyn OrderStore>,
    #[inject]
    events: Arc<Events>,
}

#[kernel::hooks]
impl Flow {
    /// Each step is one transaction, so the task can be cancelled or killed at any point.
    #[task(restart = Restart::new())]
    async fn fulfil(&self) -> kernel::Result<()> {
        // Subscribing first leaves no gap between what the store has and what the feed brings.
        let mut events = self.events.subscribe();
        self.resume().await?;
        loop {
            match events.recv().await {
                Ok(event) if event.status == Status::Placed => self.finish(event.order_id).await?,
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => self.resume().await?,
                Err(RecvError::Closed) => return Ok(()),
            }
        }
    }

    /// Finishes the orders that nobody was listening for.
    async fn resume(&self) -> kernel::Result<()> {
        loop {
            let unfinished = self.store.unfinished().await?;
            if unfinished.is_empty() {
                return Ok(());
            }
            for id in unfinished {
                self.finish(id).await?;
            }
        }
    }

    async fn finish(&self, id: OrderId) -> kernel::Result<()> {
        if self.store.fulfil(id).await? {
            tracing::debug!(order = id, "fulfilled");
        }
        Ok(())
    }
}
