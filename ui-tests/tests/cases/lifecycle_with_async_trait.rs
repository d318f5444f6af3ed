use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Billing;

#[async_trait::async_trait]
impl Lifecycle for Billing {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

fn main() {}
