use std::sync::Arc;

use kernel::prelude::*;

struct Billing(std::cell::Cell<u32>);

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self(0.into())
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
