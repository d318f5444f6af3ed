use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Billing;

#[subsystem(phase = Runtime, depends_on = [Billing])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Billing>();
        Ok(Self)
    }
}

fn main() {}
