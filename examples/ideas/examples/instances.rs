//! One generic pool and one generic config, as a primary and a replica.

use std::marker::PhantomData;

use kernel::prelude::*;

struct Primary;
struct Replica;

#[config(instances = [
    DbConfig<Primary> { section = "db.primary" },
    DbConfig<Replica> { section = "db.replica" },
])]
#[derive(serde::Deserialize)]
struct DbConfig<R> {
    url: String,
    #[serde(skip)]
    role: PhantomData<R>,
}

#[subsystem(
    phase = Foundation,
    depends_on = [DbConfig<R>],
    instances = [Pool<Primary>, Pool<Replica>],
)]
#[derive(Providers)]
struct Pool<R> {
    #[provide]
    url: String,
    role: PhantomData<R>,
}

impl<R: Send + Sync + 'static> Lifecycle for Pool<R> {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { url: cx.of::<DbConfig<R>>().url.clone(), role: PhantomData })
    }
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    Kernel::builder()
        .set("db.primary.url", "postgres://writer")
        .set("db.replica.url", "postgres://reader")
        .run(async {
            println!("writes go to {}", PoolContext::<Primary>::current().url);
            println!("reads go to {}", PoolContext::<Replica>::current().url);
            Ok(())
        })
        .await
}
