use kernel::prelude::*;

struct Pool;

#[subsystem]
fn pool<T: Default>() -> Pool {
    Pool
}

#[kernel::task]
async fn deliver(_db: &Pool) {}

fn main() {}
