use kernel::prelude::*;

struct Pool;

#[subsystem]
fn primary() -> Pool {
    Pool
}

#[subsystem]
fn replica() -> Pool {
    Pool
}

#[kernel::task]
async fn deliver(_db: &Pool) {}

fn main() {}
