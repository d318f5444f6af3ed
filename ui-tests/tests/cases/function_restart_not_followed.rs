use kernel::prelude::*;

struct Pool;

#[subsystem(restart)]
fn pool() -> Pool {
    Pool
}

#[subsystem]
fn migrate(_db: &Pool) {}

fn main() {}
