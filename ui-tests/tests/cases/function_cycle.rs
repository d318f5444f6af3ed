use kernel::prelude::*;

struct Pool;
struct Cache;

#[subsystem]
fn pool(_cache: &Cache) -> Pool {
    Pool
}

#[subsystem]
fn cache(_db: &Pool) -> Cache {
    Cache
}

fn main() {}
