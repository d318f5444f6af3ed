use std::sync::Arc;

use kernel::prelude::*;

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Db;

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

struct Billing;

#[subsystem]
impl Billing {
    async fn new(_db: Arc<Db>) -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
