use std::sync::Arc;

use kernel::prelude::*;

struct Db;

#[subsystem]
impl Db {
    fn new() -> Self {
        Self
    }
}

#[subsystem]
struct Billing {
    #[inject]
    db: Arc<Db>,
    since: std::time::Instant,
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
