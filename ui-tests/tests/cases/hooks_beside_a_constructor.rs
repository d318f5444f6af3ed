use kernel::prelude::*;

struct Db;

#[subsystem]
impl Db {
    fn new() -> Self {
        Self
    }
}

#[kernel::hooks]
impl Db {
    #[stop]
    fn close(&self) {}
}

fn main() {}
