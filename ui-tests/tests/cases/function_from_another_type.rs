use kernel::prelude::*;

struct Pool;

#[subsystem]
fn pool() -> Pool {
    Pool
}

#[subsystem]
fn port() -> u16 {
    80
}

#[subsystem]
fn migrate(#[from(port)] _db: &Pool) {}

fn main() {}
