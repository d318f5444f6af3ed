use kernel::prelude::*;

#[config]
#[derive(serde::Deserialize)]
struct Settings {}

#[subsystem]
fn settings() -> Settings {
    Settings {}
}

fn main() {}
