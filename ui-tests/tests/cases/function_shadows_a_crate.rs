use kernel::prelude::*;

#[subsystem]
fn serde() -> serde::de::IgnoredAny {
    serde::de::IgnoredAny
}

#[subsystem]
fn report(_ignored: &serde::de::IgnoredAny) {}

fn main() {}
