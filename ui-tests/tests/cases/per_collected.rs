use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

#[subsystem(per = Tenant)]
fn migrate(_steps: kernel::Collected<String>) {}

fn main() {}
