//! Subsystems that do what `[script]` says.

use std::fmt;
use std::time::Duration;

use kernel::health::KernelState;
use kernel::prelude::*;
use tracing_log::log;

#[config(section = "script")]
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Script {
    pub job: String,
    front: String,
    /// How many lines `Front` logs as it starts, and `Store` as it stops.
    flood: u32,
    stop_hangs: bool,
    /// A `stop` that hangs goes on logging.
    chatters: bool,
}

fn flood(lines: u32) {
    let padding = "x".repeat(1000);
    (0..lines).for_each(|line| tracing::info!(line, padding, "flood"));
}

#[subsystem(phase = Foundation, depends_on = [Script])]
#[derive(Providers)]
pub struct Store {
    #[provide]
    pub name: &'static str,
}

impl Lifecycle for Store {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { name: "the store" })
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        let script = Script::current();
        flood(script.flood);
        if script.stop_hangs {
            println!("Store hangs");
            loop {
                flood(if script.chatters { 5 } else { 0 });
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        println!("stop Store");
        Ok(())
    }
}

const AWKWARD: &str = "a \"quote\", a \\, a\nbreak, \u{0}, \u{1b}[31m, \u{2028} and }{";

struct Unprintable;

impl fmt::Display for Unprintable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("half")?;
        panic!("cannot be shown")
    }
}

#[subsystem(phase = Services, depends_on = [Store, Script])]
pub struct Front;

impl Lifecycle for Front {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        println!("start Front");
        let script = cx.of::<Script>();
        flood(script.flood);
        tracing::debug!("front in detail");
        let span = tracing::info_span!("sale", name = "tea", price = tracing::field::Empty);
        span.record("price", 3).in_scope(|| tracing::info!("sold"));
        log::info!(target: "older", "through the log crate");
        match script.front.as_str() {
            "fails" => anyhow::bail!(AWKWARD),
            "panics" => panic!("{AWKWARD}"),
            "misprints" => {
                let _ = std::panic::catch_unwind(|| tracing::info!(field = %Unprintable, "odd"));
                tracing::info!("after the odd one");
            }
            "warns" => {
                tracing::warn!("running low");
                tracing::warn!(target: "tokio_postgres::connection", "from a longer name");
                tracing::warn!(target: "tokio::task", "from a module");
                tracing::debug!(target: "my_shop::till", "from a hyphenated crate");
            }
            "survives-panics" => {
                for _ in 0..4 {
                    assert!(tokio::spawn(async { panic!("in a handler") }).await.is_err());
                }
            }
            "exits" => {
                tracing::error!("giving up");
                flood(20);
                tracing::info!("the last line");
                std::process::exit(3);
            }
            _ => {}
        }
        cx.spawn("tick", async {
            loop {
                tracing::trace!("tick");
                log::trace!(target: "older", "tock");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        });
        Ok(())
    }
}

#[kernel::interface]
pub trait Prices: Send + Sync {
    fn of(&self, item: &str) -> usize;
}

pub struct Cache;

#[subsystem(on_demand, restart, implements = [dyn Prices])]
impl Cache {
    fn new() -> Self {
        Self
    }
}

impl Prices for Cache {
    fn of(&self, item: &str) -> usize {
        item.len()
    }
}

/// Has a run that never ends, and tries to begin another once the shutdown has.
pub struct Sweeper(pub tokio::sync::Notify);

#[subsystem(on_demand)]
impl Sweeper {
    fn new(cx: &Start<Self>) -> Self {
        let (spawner, mut health) = (cx.spawner(), cx.handle().health_changes());
        cx.spawn_graceful("late", |_| async move {
            health.wait_for(|health| health.state() == KernelState::Draining).await?;
            spawner.task("late run").every(Duration::from_secs(1)).spawn(|| async {
                println!("late run");
                Ok(())
            });
            Ok(())
        });
        Self(tokio::sync::Notify::new())
    }

    #[every("24h")]
    async fn sweep(&self) {
        self.0.notify_one();
        std::future::pending().await
    }
}

#[kernel::key]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Region;

impl std::fmt::Display for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("north")
    }
}

struct Tariff;

#[subsystem(per = Region)]
impl Tariff {
    fn new(_: &Cache) -> Self {
        println!("tariff");
        Self
    }
}

#[derive(Clone)]
pub struct Rate(pub usize);

#[subsystem(on_demand)]
fn rate() -> Rate {
    Rate(2)
}
