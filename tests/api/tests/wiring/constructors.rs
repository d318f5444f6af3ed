//! What a constructor may take and return.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel::prelude::*;
use kernel::{Collected, Wanted};

use crate::{Log, planned};

#[config(section = "store")]
#[derive(serde::Deserialize)]
struct StoreConfig {
    port: String,
}

struct Store {
    port: u16,
}

#[subsystem]
impl Store {
    /// Borrows its parameters across an await, and fails with an error of its own.
    async fn new(config: &StoreConfig, log: &Log) -> Result<Self, std::num::ParseIntError> {
        tokio::task::yield_now().await;
        log.push("store");
        Ok(Self { port: config.port.parse()? })
    }
}

type SharedStore = Arc<Store>;

struct Front {
    store: SharedStore,
    name: &'static str,
}

#[subsystem(name = "front")]
impl Front {
    fn new(store: SharedStore, log: Arc<Log>, cx: &Start<Self>, #[cfg(any())] _: Missing) -> Self {
        log.push("front");
        Self { store, name: cx.name() }
    }
}

#[subsystem]
struct Counter {
    #[inject]
    store: Arc<Store>,
    #[inject]
    config: Arc<StoreConfig>,
    served: AtomicU32,
}

#[subsystem]
struct Pair(u8, #[inject] Arc<Counter>);

#[tokio::test]
async fn parameters_are_the_dependencies_however_they_are_spelled() {
    let (builder, log) = Log::select::<Front>();
    let plan = builder.plan().unwrap();
    let front = plan.subsystem("front").unwrap();
    assert!(front.depends_on().eq(["Log", "Store"]));
    assert_eq!(front.phase(), kernel::Phase::Services);

    let read = async {
        assert!(Arc::ptr_eq(&Front::current().store, &Store::current()));
        Ok((Front::current().name, Store::current().port))
    };
    assert_eq!(builder.set("store.port", "81").run(read).await.unwrap(), ("front", 81));
    assert_eq!(log.take(), ["store", "front"]);
}

#[tokio::test]
async fn a_constructors_own_error_fails_the_boot_before_its_dependents() {
    let (builder, log) = Log::select::<Front>();
    let error = builder.set("store.port", "http").boot().await.unwrap_err();
    assert_eq!(error.failures()[0].subsystem(), "Store");
    assert!(error.to_string().contains("invalid digit"), "{error}");
    assert_eq!(log.take(), ["store"]);
}

#[tokio::test]
async fn a_struct_gets_its_marked_fields_and_defaults_for_the_rest() {
    let read = async {
        let Pair(zero, counter) = &*Pair::current();
        Ok((*zero, counter.served.load(Relaxed), counter.store.port, counter.config.port.clone()))
    };
    let builder = Log::select::<Pair>().0.set("store.port", "81");
    assert_eq!(builder.run(read).await.unwrap(), (0, 0, 81, "81".into()));
}

#[tokio::test]
async fn new_stays_a_function_and_its_value_replaces_the_subsystem() {
    let fake = Store::new(&StoreConfig { port: "7".into() }, &Log::default()).await.unwrap();
    let (builder, log) = Log::select::<Front>();
    let port = builder.replace(fake).run(async { Ok(Front::current().store.port) }).await;
    assert_eq!(port.unwrap(), 7);
    assert_eq!(log.take(), ["front"]);
}

struct Cache(u8);

#[subsystem(optional, restart)]
impl Cache {
    fn new(log: &Log) -> Self {
        log.push("cache");
        Self(log.0.lock().unwrap().len() as u8)
    }
}

#[subsystem]
struct Search {
    #[inject]
    cache: Wanted<Cache>,
}

#[tokio::test]
async fn a_wanted_handle_is_empty_while_the_subsystem_is_absent_or_down() {
    let cached = || Search::current().cache.get().map(|cache| cache.0);
    let builder = Log::select::<Search>().0.without::<Cache>();
    assert_eq!(planned(&builder), ["Search"]);
    assert_eq!(builder.run(async { Ok(cached()) }).await.unwrap(), None);

    let builder = Log::select::<Search>().0;
    let handle = builder.handle();
    let seen = builder.run(async {
        let before = cached();
        handle.stop::<Cache>().await?;
        let down = cached();
        handle.start::<Cache>().await?;
        Ok([before, down, cached()])
    });
    assert_eq!(seen.await.unwrap(), [Some(1), None, Some(2)]);
}

/// Not `Clone`.
struct Command(&'static str);

struct Help;

#[subsystem]
impl Help {
    fn new() -> Self {
        Self
    }

    #[contribute]
    fn short(&self) -> Command {
        Command("-h")
    }

    #[contribute]
    fn long(&self) -> kernel::Result<Command> {
        Ok(Command("--help"))
    }
}

#[subsystem(phase = Services, contributes = [Command])]
struct About;
crate::lifecycle!(About, |cx| {
    cx.contribute(Command("--about"));
    Self
});

struct Console(Vec<&'static str>);

#[subsystem]
impl Console {
    fn new(commands: Collected<Command>) -> Self {
        Self(commands.into_iter().map(|command| command.0).collect())
    }
}

#[tokio::test]
async fn a_group_comes_from_both_forms_in_plan_order() {
    let builder = Kernel::builder().select::<Console>();
    let commands = builder.run(async { Ok(Console::current().0.clone()) }).await;
    assert_eq!(commands.unwrap(), ["--about", "-h", "--help"]);
}

#[derive(Clone)]
struct Rule(String);

#[subsystem]
struct Fixed(#[inject] Arc<Log>);

#[kernel::hooks]
impl Fixed {
    #[contribute]
    fn rule(&self) -> Rule {
        self.0.push("fixed");
        Rule("fixed".into())
    }
}

#[subsystem(restart)]
struct Fetched(#[inject] Arc<Log>);

#[kernel::hooks]
impl Fetched {
    #[contribute]
    fn rule(&self) -> Rule {
        Rule(format!("fetched after {}", self.0.take().len()))
    }
}

struct Firewall(Vec<String>);

#[subsystem(retry, restart)]
impl Firewall {
    fn new(rules: Collected<Rule>) -> kernel::Result<Self> {
        static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
        anyhow::ensure!(ATTEMPTS.fetch_add(1, Relaxed) > 0, "not yet");
        Ok(Self(rules.into_iter().map(|rule| rule.0).collect()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_collector_gets_the_whole_group_again_on_a_retry_and_after_a_restart() {
    let (builder, log) = Log::select::<Firewall>();
    let handle = builder.handle();
    let rules = builder.run(async {
        let first = Firewall::current().0.len();
        log.take();
        ["a", "b", "c"].into_iter().for_each(|line| log.push(line));
        handle.restart::<Fetched>().await?;
        Ok((first, Firewall::current().0.clone()))
    });
    assert_eq!(rules.await.unwrap(), (2, vec!["fetched after 3".into(), "fixed".into()]));
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("no greeting")]
struct NoGreeting(#[source] std::io::Error);

/// Fails at the step that the config names.
struct Boxed(String);

#[subsystem]
impl Boxed {
    async fn new(config: &StoreConfig) -> Result<Self, BoxError> {
        let this = Self(config.port.clone());
        this.step("new")?;
        Ok(this)
    }

    fn step(&self, step: &str) -> Result<(), NoGreeting> {
        if self.0 == step { Err(NoGreeting(std::io::Error::other(step))) } else { Ok(()) }
    }

    #[contribute]
    fn contribute(&self) -> Result<u128, BoxError> {
        Ok(self.step("contribute").map(|()| 1)?)
    }

    #[stop]
    async fn stop(&self) -> Result<(), Box<dyn std::error::Error>> {
        Ok(self.step("stop")?)
    }
}

#[tokio::test]
async fn a_boxed_error_is_reported_with_its_causes() {
    for step in ["new", "contribute", "stop"] {
        let builder = Kernel::builder().select::<Boxed>().set("store.port", step);
        let error = builder.run(async { Ok(()) }).await.unwrap_err().to_string();
        assert!(error.contains(&format!("no greeting: {step}")), "{error}");
    }
}
