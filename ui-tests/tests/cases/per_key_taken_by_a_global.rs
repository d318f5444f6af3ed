use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

#[subsystem]
fn greet(_tenant: &Tenant) {}

fn main() {}
