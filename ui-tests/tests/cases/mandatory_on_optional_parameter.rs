use std::sync::Arc;

use kernel::prelude::*;

struct Db;

#[subsystem(optional)]
impl Db {
    fn new() -> Self {
        Self
    }
}

struct Billing;

#[subsystem]
impl Billing {
    fn new(_db: Arc<Db>) -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
