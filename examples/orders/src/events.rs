//! Publishes order events after they are stored.
//!
//! It publishes only what it reads back from the store. So no event tells of a write that was
//! rolled back, and a worker hears of orders that another process took.

use std::sync::Arc;

use kernel::Restart;
use kernel::prelude::*;
use tokio::sync::{Mutex, broadcast};

use crate::config::Config;
use crate::order::OrderEvent;
use crate::persistence::Persistence;
use crate::store::OrderStore;

/// A subscriber that falls further behind than this is told so, and catches up from the store.
const BACKLOG: usize = 1024;

#[subsystem(phase = Services, depends_on = [Config, Persistence])]
#[derive(Providers)]
pub struct Events {
    #[provide]
    feed: Feed,
}

/// Events from now on, in the order in which they were stored.
#[derive(Clone)]
pub struct Feed(broadcast::Sender<OrderEvent>);

impl Feed {
    pub fn subscribe(&self) -> broadcast::Receiver<OrderEvent> {
        self.0.subscribe()
    }
}

impl Lifecycle for Events {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { feed: Feed(broadcast::Sender::new(BACKLOG)) })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let store: Arc<dyn OrderStore> = cx.get();
        // Outlives each attempt, so that a restart neither skips nor repeats an event.
        let cursor = Arc::new(Mutex::new(store.last_sequence().await?));
        let feed = self.feed.clone();
        cx.spawn_supervised("publish", Restart::new(), move || {
            publish(store.clone(), feed.clone(), cursor.clone())
        });
        Ok(())
    }
}

async fn publish(
    store: Arc<dyn OrderStore>,
    feed: Feed,
    cursor: Arc<Mutex<i64>>,
) -> kernel::Result<()> {
    let poll_interval = Config::with(|config| config.events.poll_interval);
    let mut cursor = cursor.lock().await;
    let mut writes = store.writes();
    loop {
        let events = store.events_after(*cursor).await?;
        if events.is_empty() {
            tokio::select! {
                written = writes.changed() => written?,
                () = tokio::time::sleep(poll_interval) => {}
            }
        }
        for event in events {
            *cursor = event.sequence;
            tracing::debug!(order = event.order_id, status = ?event.status, "published");
            // Having no subscriber is not an error.
            let _ = feed.0.send(event);
        }
    }
}
