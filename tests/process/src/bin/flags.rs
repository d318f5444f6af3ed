//! Takes the kernel's flags, says on stderr which user code ran, and stops once it is ready.

use kernel::event::EventKind;
use kernel::prelude::*;

#[config(section = "db")]
#[derive(serde::Deserialize)]
struct DbConfig {
    url: String,
    #[serde(default)]
    pool: u8,
}

#[subsystem(phase = Services, depends_on = [DbConfig])]
struct Db;

impl Lifecycle for Db {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let DbConfig { url, pool } = cx.of::<DbConfig>();
        eprintln!("ran Db with {url} and {pool}");
        Ok(Self)
    }
}

#[subsystem(phase = Services, optional)]
struct Cache;

impl Lifecycle for Cache {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        eprintln!("ran Cache");
        anyhow::bail!("no cache today")
    }
}

fn main() -> ExitCode {
    let builder = Kernel::builder().policy(FailurePolicy::Degrade).set("db.url", "built-in");
    let handle = builder.handle();
    let stop_when_ready = move |event: &kernel::event::Event| {
        if matches!(event.kind(), EventKind::Ready) {
            handle.request_shutdown();
        }
    };
    builder.on_event(stop_when_ready).args(kernel::cli::Args::parse()).main()
}
