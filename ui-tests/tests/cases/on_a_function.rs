use kernel::prelude::*;

#[subsystem(phase = Services)]
fn billing() {}

fn main() {
    billing();
}
