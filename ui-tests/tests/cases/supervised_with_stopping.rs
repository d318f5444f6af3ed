use kernel::prelude::*;

#[subsystem(phase = Services)]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.spawn_supervised("consume", kernel::Restart::new(), |_stopping| async { Ok(()) });
        Ok(())
    }
}

fn main() {}
