use kernel::prelude::*;

struct Tenant;

struct Store;

#[subsystem(per = Tenant)]
fn store() -> Store {
    Store
}

#[subsystem]
fn migrate(_store: &Store) {}

fn main() {}
