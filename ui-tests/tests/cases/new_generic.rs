use std::sync::Arc;

use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    fn new<T: Default>() -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
