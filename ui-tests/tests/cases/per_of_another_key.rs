use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

#[config(each = "sources")]
#[derive(serde::Deserialize)]
struct Source {}

struct Store;

#[subsystem(per = Tenant)]
fn store() -> Store {
    Store
}

#[kernel::task(per = Source)]
async fn pull(_store: &Store) {}

fn main() {}
