use kernel::prelude::*;

struct Lease;

#[subsystem(cancel_dependents)]
impl Lease {
    fn new() -> Self {
        Self
    }
}

fn main() {}
