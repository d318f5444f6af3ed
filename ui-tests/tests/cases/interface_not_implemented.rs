use std::sync::Arc;

use kernel::prelude::*;

#[kernel::interface]
trait Mailer: Send + Sync {}

struct Billing;

#[subsystem(implements = [dyn Mailer])]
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
