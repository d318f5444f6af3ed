use kernel::prelude::*;

struct Pool;

#[subsystem]
fn pool() -> Pool {
    Pool
}

#[kernel::every("1h")]
async fn purge(_db: Pool) {}

fn main() {}
