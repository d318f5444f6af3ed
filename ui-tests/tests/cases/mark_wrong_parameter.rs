use std::sync::Arc;

use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self
    }

    #[task]
    async fn run(&self, _limit: u32) {}
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
