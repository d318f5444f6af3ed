use kernel::prelude::*;

#[subsystem(phase = Services, restart)]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

fn main() {}
