use std::sync::Arc;

use kernel::prelude::*;

pub struct Billing;

#[subsystem]
impl Billing {
    pub fn create() -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
