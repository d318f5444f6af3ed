use kernel::prelude::*;

struct Primary;
struct Replica;

#[subsystem(phase = Services, instances = [Pool<Primary>])]
struct Pool<R>(Option<R>);

impl<R: Send + 'static> Lifecycle for Pool<R> {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self(None))
    }
}

#[subsystem(phase = Runtime, depends_on = [Pool<Replica>])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Pool<Replica>>();
        Ok(Self)
    }
}

fn main() {}
