use kernel::prelude::*;

struct Billing;

#[subsystem]
impl Billing {
    fn new() -> Self {
        Self
    }

    #[task]
    async fn run(&self) {
        let _total = self.;
    }

    fn total(&self) -> u32 {
        0
    }
}

fn _report(billing: &Billing) -> u32 {
    billing.total() + Billing::current().total()
}

fn main() {}
