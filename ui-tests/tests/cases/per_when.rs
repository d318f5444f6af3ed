use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

struct Store;

#[config(section = "settings")]
#[derive(serde::Deserialize)]
struct Settings {
    on: bool,
}

#[subsystem(per = Tenant, when = |settings: &Settings| settings.on)]
fn store() -> Store {
    Store
}

fn main() {}
