use kernel::prelude::*;

struct Db;

impl Db {
    #[subsystem]
    fn new() -> Self {
        Self
    }
}

fn main() {}
