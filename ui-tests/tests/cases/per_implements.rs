use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

struct Store;

#[kernel::interface]
trait Named: Send + Sync {}

impl Named for Store {}

#[subsystem(per = Tenant, implements = [dyn Named])]
fn store() -> Store {
    Store
}

fn main() {}
