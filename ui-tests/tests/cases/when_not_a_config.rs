use std::sync::Arc;

use kernel::prelude::*;

fn is_on(_: &String) -> bool {
    true
}

struct Billing;

#[subsystem(when = is_on)]
impl Billing {
    fn new() -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
