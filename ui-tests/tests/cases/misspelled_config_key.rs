use kernel::prelude::*;

#[config(sektion = "db")]
#[derive(serde::Deserialize)]
struct DbConfig;

#[subsystem(phase = Runtime, depends_on = [DbConfig])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.of::<DbConfig>();
        Ok(Self)
    }
}

fn main() {}
