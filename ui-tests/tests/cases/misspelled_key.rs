use kernel::prelude::*;

#[derive(Clone)]
struct Pool;

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Db {
    #[provide]
    pool: Pool,
}

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { pool: Pool })
    }
}

#[subsystem(phase = Services, depend_on = [Db])]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Db>();
        let _pool: Pool = cx.get();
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
