use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Cache;

impl Lifecycle for Cache {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services, wants = [Cache])]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.maybe::<Cache>();
        Ok(Self)
    }
}

#[subsystem(phase = Runtime, depends_on = [Billing])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Billing>();
        Ok(Self)
    }
}

fn main() {}
