//! What an order is, and what makes one valid.

use serde::{Deserialize, Serialize};

const MAX_ITEMS: usize = 100;
const MAX_SKU_BYTES: usize = 64;
const MAX_QUANTITY: u32 = 10_000;

/// Ids rise in the order in which orders are stored.
pub type OrderId = i64;

/// How far an order has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum Status {
    Placed,
    Fulfilled,
}

/// One line of an order.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub sku: String,
    pub quantity: u32,
}

/// A stored order.
#[derive(Clone, Debug, Serialize)]
pub struct Order {
    pub id: OrderId,
    pub status: Status,
    pub items: Vec<Item>,
}

/// An order reached a status.
#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct OrderEvent {
    /// Rises in the order in which events are stored.
    pub sequence: i64,
    pub order_id: OrderId,
    pub status: Status,
    /// RFC 3339, in UTC.
    pub at: String,
}

/// Items that have been checked and may be stored.
#[derive(Debug)]
pub struct Basket(Vec<Item>);

/// Why some items are not an order.
#[derive(Debug, thiserror::Error)]
pub enum InvalidOrder {
    #[error("an order has 1 to {MAX_ITEMS} items, not {0}")]
    Count(usize),
    #[error("items[{0}].sku must be 1 to {MAX_SKU_BYTES} bytes of printable text")]
    Sku(usize),
    #[error("items[{0}].quantity must be from 1 to {MAX_QUANTITY}")]
    Quantity(usize),
}

impl Basket {
    pub fn new(items: Vec<Item>) -> Result<Self, InvalidOrder> {
        if !(1..=MAX_ITEMS).contains(&items.len()) {
            return Err(InvalidOrder::Count(items.len()));
        }
        for (index, Item { sku, quantity }) in items.iter().enumerate() {
            if sku.trim().is_empty() || sku.len() > MAX_SKU_BYTES || sku.contains(char::is_control)
            {
                return Err(InvalidOrder::Sku(index));
            }
            if !(1..=MAX_QUANTITY).contains(quantity) {
                return Err(InvalidOrder::Quantity(index));
            }
        }
        Ok(Self(items))
    }

    pub fn items(&self) -> &[Item] {
        &self.0
    }
}
