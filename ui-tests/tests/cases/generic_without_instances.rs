use kernel::prelude::*;

struct Primary;

#[subsystem(phase = Services)]
struct Pool<R>(Option<R>);

impl<R: Send + 'static> Lifecycle for Pool<R> {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self(None))
    }
}

#[subsystem(phase = Runtime, depends_on = [Pool<Primary>])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Pool<Primary>>();
        Ok(Self)
    }
}

fn main() {}
