//! Publishes order events after they are stored.
//!
//! It publishes only what it reads back from the store. So no event tells of a write that was
//! rolled back, and a worker hears of orders that another process took.

use std::sync::Arc;
use std::time::Duration;

use kernel::Restart;
use kernel::prelude::*;
use tokio::sync::{Mutex, broadcast};

use crate::config::Config;
use crate::order::OrderEvent;
use crate::store::OrderStore;

/// A subscriber that falls further behind than this is told so, and catches up from the store.
const BACKLOG: usize = 1024;

pub struct Events {
    store: Arc<dyn OrderStore>,
    feed: broadcast::Sender<OrderEvent>,
    /// Outlives each run of `publish`, so that a restart neither skips nor repeats an event.
    cursor: Mutex<i64>,
    poll_interval: Duration,
}

#[subsystem]
impl Events {
    async fn new(config: &Config, store: Arc<dyn OrderStore>) -> kernel::Result<Self> {
        let cursor = Mutex::new(store.last_sequence().await?);
        let feed = broadcast::Sender::new(BACKLOG);
        Ok(Self { store, feed, cursor, poll_interval: config.events.poll_interval })
    }

    /// Events from now on, in the order in which they were stored.
    pub fn subscribe(&self) -> broadcast::Receiver<OrderEvent> {
        self.feed.subscribe()
    }

    #[task(restart = Restart::new())]
    async fn publish(&self) -> kernel::Result<()> {
        let mut cursor = self.cursor.lock().await;
        let mut writes = self.store.writes();
        loop {
            let events = self.store.events_after(*cursor).await?;
            if events.is_empty() {
                tokio::select! {
                    written = writes.changed() => written?,
                    () = tokio::time::sleep(self.poll_interval) => {}
                }
            }
            for event in events {
                *cursor = event.sequence;
                tracing::debug!(order = event.order_id, status = ?event.status, "published");
                // Having no subscriber is not an error.
                let _ = self.feed.send(event);
            }
        }
    }
}
