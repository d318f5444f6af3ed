use kernel::prelude::*;

#[derive(Clone)]
struct Mailer;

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

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Cache {
    #[provide]
    size: usize,
}

impl Lifecycle for Cache {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { size: 0 })
    }
}

#[subsystem(phase = Services, depends_on = [Db, Cache])]
struct Billing {
    mailer: Mailer,
}

impl Lifecycle for Billing {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { mailer: cx.get() })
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
