use kernel::prelude::*;

#[derive(Clone)]
struct Mailer;

#[subsystem(phase = Services)]
struct Billing {
    mailer: Mailer,
}

impl Lifecycle for Billing {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { mailer: cx.get() })
    }
}

#[subsystem(phase = Runtime, depends_on = [Billing])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<Billing>();
        Ok(Self)
    }
}

fn main() {}
