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
    replica: kernel::Wanted<Db>,
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
