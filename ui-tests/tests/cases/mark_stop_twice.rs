use std::sync::Arc;

use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self
    }

    #[stop]
    fn close(&self) {}

    #[stop]
    fn flush(&self) {}
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
