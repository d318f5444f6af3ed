//! Counts how often two products were in one order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::order::{Order, OrderId};

/// A bulk order says little about what goes together, and its pairs grow as the square.
const MAX_PRODUCTS: usize = 20;

#[derive(Default, Deserialize, Serialize)]
pub struct Index {
    last_order: OrderId,
    pairs: BTreeMap<String, BTreeMap<String, u64>>,
}

/// A product, and the number of orders that it shared with another.
#[derive(Serialize)]
pub struct Companion {
    sku: String,
    orders: u64,
}

impl Index {
    /// The newest order counted, or 0.
    pub fn last_order(&self) -> OrderId {
        self.last_order
    }

    pub fn add(&mut self, order: &Order) {
        self.last_order = order.id;
        let skus: BTreeSet<&String> = order.items.iter().map(|item| &item.sku).collect();
        if skus.len() > MAX_PRODUCTS {
            return;
        }
        for &sku in &skus {
            for &other in skus.iter().filter(|other| **other != sku) {
                *self.pairs.entry(sku.clone()).or_default().entry(other.clone()).or_default() += 1;
            }
        }
    }

    /// The most frequent first, and then by name.
    pub fn companions(&self, sku: &str, limit: usize) -> Vec<Companion> {
        let mut counts: Vec<_> = self.pairs.get(sku).into_iter().flatten().collect();
        counts.sort_by_key(|(_, orders)| Reverse(**orders));
        let best = counts.into_iter().take(limit);
        best.map(|(sku, &orders)| Companion { sku: sku.clone(), orders }).collect()
    }
}
