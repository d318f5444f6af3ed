use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

struct Store;

#[subsystem(per = Tenant, on_demand)]
fn store() -> Store {
    Store
}

fn main() {}
