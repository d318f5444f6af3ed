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
}

impl Billing {
    #[every("1h")]
    async fn expire(&self) {}
}

fn main() {}
