use std::sync::Arc;

use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self
    }

    #[check("5s")]
    async fn ping(&self) -> bool {
        true
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
