use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

#[subsystem(per = Tenant, optional)]
fn migrate() {}

fn main() {}
