use kernel::prelude::*;

#[derive(Clone)]
struct Pool;

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Primary {
    #[provide]
    pool: Pool,
}

impl Lifecycle for Primary {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { pool: Pool })
    }
}

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Replica {
    #[provide]
    pool: Pool,
}

impl Lifecycle for Replica {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { pool: Pool })
    }
}

#[subsystem(phase = Services, depends_on = [Primary, Replica])]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let _pool: Pool = cx.get();
        Ok(Self)
    }
}

fn main() {}
