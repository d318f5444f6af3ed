use std::sync::Arc;

use kernel::prelude::*;

#[config]
#[derive(Default, serde::Deserialize)]
struct Settings {}

#[subsystem]
struct Billing {
    #[inject]
    _handle: kernel::Handle,
    _settings: Arc<Settings>,
}

fn main() {}
