use std::sync::Arc;

use kernel::prelude::*;

#[config]
#[derive(serde::Deserialize)]
struct Settings {}

struct Billing;

#[subsystem]
impl Billing {
    fn new(_settings: Settings) -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
