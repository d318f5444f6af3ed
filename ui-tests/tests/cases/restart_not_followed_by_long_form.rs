use kernel::prelude::*;

struct Db;

#[subsystem(restart)]
impl Db {
    fn new() -> Self {
        Self
    }
}

#[subsystem(phase = Services, depends_on = [Db])]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

fn main() {}
