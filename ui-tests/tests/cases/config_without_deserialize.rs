use kernel::prelude::*;

#[config(section = "db")]
struct DbConfig {
    url: String,
}

#[subsystem(phase = Runtime, depends_on = [DbConfig])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let _url = &cx.of::<DbConfig>().url;
        Ok(Self)
    }
}

fn main() {}
