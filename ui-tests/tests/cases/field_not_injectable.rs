use std::sync::Arc;

use kernel::prelude::*;

#[subsystem]
struct Billing {
    #[inject]
    url: String,
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
