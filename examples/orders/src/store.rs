//! What the rest of the service needs from storage. `sqlite` implements it.

use std::pin::Pin;

use tokio::sync::watch;

use crate::order::{Basket, Order, OrderEvent, OrderId};

/// Boxed, because a trait with `async fn` cannot be used as `dyn`.
pub type Reply<'a, T> = Pin<Box<dyn Future<Output = kernel::Result<T>> + Send + 'a>>;

/// Orders and their events. Several processes may share one store.
///
/// A write is atomic and durable once it returns. Lists are oldest first and come a page at a
/// time: ask again until one is empty.
#[kernel::interface]
pub trait OrderStore: Send + Sync {
    /// Stores an order and its `placed` event.
    fn place(&self, basket: Basket) -> Reply<'_, OrderId>;

    /// Marks an order as fulfilled and stores the event. `false` if it was not waiting for that,
    /// so when workers race, exactly one wins.
    fn fulfil(&self, id: OrderId) -> Reply<'_, bool>;

    fn order(&self, id: OrderId) -> Reply<'_, Option<Order>>;

    fn orders_after(&self, id: OrderId) -> Reply<'_, Vec<Order>>;

    /// Orders that are still `placed`.
    fn unfinished(&self) -> Reply<'_, Vec<OrderId>>;

    /// Every event of one order.
    fn history(&self, id: OrderId) -> Reply<'_, Vec<OrderEvent>>;

    fn events_after(&self, sequence: i64) -> Reply<'_, Vec<OrderEvent>>;

    /// The sequence number of the newest event, or 0.
    fn last_sequence(&self) -> Reply<'_, i64>;

    /// Changes after each write by this process. Writes by others are found by asking.
    fn writes(&self) -> watch::Receiver<()>;
}
