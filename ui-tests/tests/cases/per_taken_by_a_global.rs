use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

struct Store;

#[subsystem(per = Tenant)]
fn store() -> Store {
    Store
}

#[kernel::every("1m")]
async fn compact(_store: &Store) {}

fn main() {}
