use std::sync::Arc;

use kernel::prelude::*;

struct Route;

struct Billing;

#[subsystem(retry)]
impl Billing {
    fn new(_routes: kernel::Collected<Route>) -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
