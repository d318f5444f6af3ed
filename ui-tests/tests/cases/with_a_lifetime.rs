use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Billing<'a>(&'a str);

impl Lifecycle for Billing<'_> {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self("eur"))
    }
}

#[subsystem(phase = Runtime, depends_on = [Billing<'static>])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Billing<'static>>();
        Ok(Self)
    }
}

fn main() {}
