use kernel::prelude::*;

#[kernel::input]
struct Arguments(String);

#[subsystem]
fn first(arguments: &Arguments) -> &str {
    &arguments.0
}

fn main() {}
