use kernel::prelude::*;

use std::cell::Cell;

#[subsystem]
fn hits() -> Cell<u32> {
    Cell::new(0)
}

#[subsystem]
fn report(_hits: &Cell<u32>) {}

fn main() {}
