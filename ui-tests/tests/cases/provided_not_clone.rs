use kernel::prelude::*;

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

#[subsystem(phase = Runtime, depends_on = [Db])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let _pool: Pool = cx.get();
        let _context = cx.of::<Db>().clone();
        Ok(Self)
    }
}

fn main() {}
