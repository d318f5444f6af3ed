use kernel::prelude::*;

struct Pool;

async fn close(_name: &String) {}

#[subsystem(stop = close)]
fn pool() -> Pool {
    Pool
}

#[kernel::task]
async fn deliver(_db: &Pool) {}

fn main() {}
