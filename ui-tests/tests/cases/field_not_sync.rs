use kernel::prelude::*;

struct Billing(std::cell::Cell<u32>);

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self(0.into())
    }
}

struct Api;

#[subsystem]
impl Api {
    fn new(_billing: &Billing) -> Self {
        Self
    }
}

fn main() {}
