use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

#[subsystem(per = Tenant, restart, cancel_dependents)]
fn lock() {}

fn main() {}
