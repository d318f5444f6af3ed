use kernel::prelude::*;

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Db {
    #[provide]
    hits: std::cell::Cell<u32>,
}

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { hits: 0.into() })
    }
}

#[subsystem(phase = Runtime, depends_on = [Db])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Db>().hits.set(1);
        DbContext::current();
        Ok(Self)
    }
}

fn main() {}
