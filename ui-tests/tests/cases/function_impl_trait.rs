use kernel::prelude::*;

#[subsystem]
fn banner() -> impl std::fmt::Display {
    "hello"
}

fn main() {}
