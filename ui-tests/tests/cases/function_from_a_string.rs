use kernel::prelude::*;

struct Pool;

#[subsystem]
fn pool() -> Pool {
    Pool
}

#[subsystem]
fn migrate(#[from("pool")] _db: &Pool) {}

fn main() {}
