use std::sync::Arc;

use kernel::prelude::*;

trait Mailer: Send + Sync {}

struct Billing;

#[subsystem]
impl Billing {
    fn new(_mailer: Arc<dyn Mailer>) -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
