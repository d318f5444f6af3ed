use std::sync::Arc;

use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    async fn new() -> Self {
        let count = std::rc::Rc::new(1);
        std::future::ready(()).await;
        drop(count);
        Self
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
