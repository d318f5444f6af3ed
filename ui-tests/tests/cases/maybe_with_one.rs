use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Db;

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services)]
struct Cache;

impl Lifecycle for Cache {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services, wants = [Db])]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.maybe::<Cache>();
        Ok(())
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
