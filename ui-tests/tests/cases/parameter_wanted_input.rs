use std::sync::Arc;

use kernel::prelude::*;

#[kernel::input]
struct Socket;

struct Billing;

#[subsystem]
impl Billing {
    fn new(_socket: kernel::Wanted<Socket>) -> Self {
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
