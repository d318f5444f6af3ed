//! An optional subsystem that its config switches off. Try it with `APP_CACHE__ENABLED=true`.
//!
//! This is the long form, with its two passes: `Cache` decides in `initialize`, and `Api` finds out
//! in `start`.

use kernel::prelude::*;

#[config(section = "cache")]
#[derive(serde::Deserialize)]
struct CacheConfig {
    #[serde(default)]
    enabled: bool,
}

#[subsystem(phase = Services, optional, depends_on = [CacheConfig])]
struct Cache;

impl Lifecycle for Cache {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        if !cx.of::<CacheConfig>().enabled {
            return cx.disable();
        }
        Ok(Self)
    }
}

#[subsystem(phase = Runtime, wants = [Cache])]
struct Api;

impl Lifecycle for Api {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        println!("with a cache: {}", cx.maybe::<Cache>().is_some());
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    Kernel::builder().env_prefix("APP").run(async { Ok(()) }).await
}
