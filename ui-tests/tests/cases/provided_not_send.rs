use kernel::prelude::*;

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Db {
    #[provide]
    url: std::rc::Rc<str>,
}

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { url: "db".into() })
    }
}

#[subsystem(phase = Runtime, depends_on = [Db])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Db>();
        Ok(Self)
    }
}

fn main() {}
