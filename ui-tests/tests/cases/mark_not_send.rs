use std::sync::Arc;

use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self
    }

    #[task]
    async fn run(&self) {
        let count = std::rc::Rc::new(1);
        std::future::ready(()).await;
        drop(count);
    }
}

#[subsystem]
struct Api {
    #[inject]
    billing: Arc<Billing>,
}

fn main() {}
