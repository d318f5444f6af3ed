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

fn read(lease: kernel::Lease<Source>) {
    lease.get::<store>();
}

fn main() {}
