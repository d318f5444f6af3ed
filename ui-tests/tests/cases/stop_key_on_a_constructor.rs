use kernel::prelude::*;

struct Db;

#[subsystem(stop = Db::close)]
impl Db {
    fn new() -> Self {
        Self
    }

    fn close(&self) {}
}

fn main() {}
