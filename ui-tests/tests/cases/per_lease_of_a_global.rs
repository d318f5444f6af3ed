use kernel::prelude::*;

#[config(each = "tenants")]
#[derive(serde::Deserialize)]
struct Tenant {}

#[subsystem]
fn port() -> u16 {
    80
}

fn read(lease: kernel::Lease<Tenant>) {
    lease.get::<port>();
}

fn main() {}
