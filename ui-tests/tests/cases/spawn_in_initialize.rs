use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.spawn("expire", async { Ok(()) });
        Ok(Self)
    }
}

fn main() {}
