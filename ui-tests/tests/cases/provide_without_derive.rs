use kernel::prelude::*;

#[derive(Clone)]
struct Pool;

#[subsystem(phase = Services)]
struct Db {
    #[provide]
    pool: Pool,
    #[provide]
    size: usize,
}

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { pool: Pool, size: 1 })
    }
}

#[subsystem(phase = Runtime, depends_on = [Db])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let _pool: Pool = cx.get();
        let _size = cx.of::<Db>().size;
        Ok(Self)
    }
}

fn main() {}
