use kernel::prelude::*;

struct Pool;

type Outcome<T> = std::io::Result<T>;

#[subsystem]
fn pool() -> Outcome<Pool> {
    Ok(Pool)
}

fn main() {}
