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

struct Pool<R> {
    url: String,
    role: PhantomData<R>,
}

#[subsystem(instances = [Pool<Primary>, Pool<Replica>])]
impl<R: Send + Sync + 'static> Pool<R> {
    fn new(config: &DbConfig<R>) -> Self {
        Self { url: config.url.clone(), role: PhantomData }
    }
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    Kernel::builder()
        .set("db.primary.url", "postgres://writer")
        .set("db.replica.url", "postgres://reader")
        .run(async {
            println!("writes go to {}", Pool::<Primary>::current().url);
            println!("reads go to {}", Pool::<Replica>::current().url);
            Ok(())
        })
        .await
}
