//! What a function provides, and the ways to take it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use kernel::prelude::*;
use kernel::{Handle, Of, Spawner, Wanted};
use kernel_tests::library;
use tokio::sync::mpsc;

use crate::{Log, lifecycle, planned};

#[config(section = "peer")]
#[derive(serde::Deserialize)]
struct Peer {
    address: String,
}

#[subsystem]
async fn address(Peer { address }: &Peer) -> Result<Ipv4Addr, std::net::AddrParseError> {
    tokio::task::yield_now().await;
    address.parse()
}

/// Private to this module, and not `Clone`.
struct Taken(Vec<String>);

type Address = Ipv4Addr;

#[subsystem]
fn taken(a: &Ipv4Addr, b: Arc<Ipv4Addr>, c: Wanted<Ipv4Addr>, d: Ipv4Addr, e: &Address) -> Taken {
    Taken([*a, *b, *c.get().unwrap(), d, *e].map(|address| address.to_string()).into())
}

#[subsystem]
struct Holder(#[inject] Arc<Taken>, #[inject] Address);

#[tokio::test]
async fn a_value_is_taken_by_reference_shared_wanted_or_cloned() {
    let builder = Kernel::builder().select::<Holder>().set("peer.address", "10.0.0.1");
    assert_eq!(planned(&builder), ["address", "taken", "Holder"]);
    let app = builder.boot().await.unwrap();
    assert_eq!(app.get::<taken>().0, ["10.0.0.1"; 5]);
    assert!(Arc::ptr_eq(&app.get::<Holder>().0, &app.enter(async { taken::current() }).await));
    assert_eq!(app.get::<Holder>().1, *app.get::<address>());
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn the_function_stays_an_ordinary_one() {
    assert_eq!(address(&Peer { address: "127.0.0.1".into() }).await, Ok(Ipv4Addr::LOCALHOST));
}

#[tokio::test]
async fn an_error_fails_the_boot_under_the_name_of_the_function() {
    let builder = Kernel::builder().select::<taken>().set("peer.address", "nowhere");
    let error = builder.boot().await.unwrap_err().to_string();
    assert!(error.contains("`address`") && error.contains("invalid IPv4"), "{error}");
}

#[tokio::test]
async fn a_test_supplies_the_value_and_the_config_is_not_demanded() {
    let builder = Kernel::builder().select::<taken>().replace_with::<address>(Ipv4Addr::BROADCAST);
    let first = builder.run(async { Ok(taken::current().0[0].clone()) });
    assert_eq!(first.await.unwrap(), "255.255.255.255");
}

#[tokio::test]
#[should_panic(expected = "taken` is not available: it is not selected")]
async fn getting_what_is_not_planned_says_so() {
    let app = Kernel::builder().select::<banner>().boot().await.unwrap();
    app.get::<taken>();
}

type Banner = Arc<dyn Display + Send + Sync>;
type Counts = Arc<Mutex<BTreeMap<String, u32>>>;
type SenderResult = std::io::Result<mpsc::UnboundedSender<i8>>;

#[subsystem]
fn banner() -> Banner {
    Arc::new("hello")
}

#[tracing::instrument]
#[subsystem]
#[cfg(test)]
fn counts() -> Counts {
    Counts::default()
}

#[subsystem]
#[cfg(not(test))]
fn counts() -> Counts {
    missing()
}

#[cfg(test)]
#[subsystem]
#[tracing::instrument(skip_all)]
async fn sender(counts: Counts, spawner: Spawner, handle: Handle) -> SenderResult {
    let (sender, mut receiver) = mpsc::unbounded_channel::<i8>();
    spawner.spawn("receive", async move {
        let sent = receiver.recv().await.unwrap();
        counts.lock().unwrap().insert(format!("sent {sent}"), 1);
        handle.request_shutdown();
        Ok(())
    });
    Ok(sender)
}

#[subsystem]
fn greet<'a>(
    whole: Arc<dyn Display + Send + Sync>,
    inner: &'a (dyn Display + Send + Sync + 'static),
    wanted: Wanted<dyn Display + Send + Sync>,
    counts: &'a Mutex<BTreeMap<String, u32>>,
    #[cfg(any())] _: Missing,
    _: &mpsc::UnboundedSender<i8>,
) {
    counts.lock().unwrap().insert(format!("{whole} {inner} {}", wanted.get().unwrap()), 1);
}

#[tokio::test]
async fn a_returned_arc_is_also_taken_as_what_it_points_to() {
    let app = Kernel::builder().select::<greet>().boot().await.unwrap();
    let counts = Counts::clone(&app.get::<counts>());
    app.get::<sender>().send(7).unwrap();
    app.wait().await.unwrap();
    assert!(counts.lock().unwrap().keys().eq(["hello hello hello", "sent 7"]));
}

#[derive(Clone)]
pub struct Url(&'static str);

mod pools {
    use super::Url;

    #[kernel::subsystem]
    fn primary() -> Url {
        Url("rw")
    }

    #[kernel::subsystem]
    fn replica(#[from(primary)] _: &Url) -> Url {
        Url("ro")
    }
}

struct Reports([&'static str; 4]);

#[subsystem]
impl Reports {
    fn new(
        #[from(pools::primary)] a: &Url,
        #[from(pools::replica)] b: Url,
        #[from(pools::replica)] c: Wanted<Url>,
        d: Of<pools::primary>,
    ) -> Self {
        Self([a.0, b.0, c.get().unwrap().0, d.0])
    }
}

#[subsystem]
struct Export {
    #[inject]
    #[from(pools::replica)]
    url: Arc<Url>,
}

#[subsystem(phase = Services, depends_on = [pools::primary, pools::replica])]
#[derive(Providers)]
struct Long(#[provide] [&'static str; 2]);
lifecycle!(Long, |cx| Self([cx.of::<pools::primary>().0, cx.of::<pools::replica>().0]));

#[tokio::test]
async fn a_dependent_chooses_between_two_providers_of_one_type() {
    let builder = Kernel::builder().select::<Reports>().select::<Export>().select::<Long>();
    let app = builder.boot().await.unwrap();
    assert_eq!(app.get::<Reports>().0, ["rw", "ro", "ro", "rw"]);
    assert_eq!(app.get::<Export>().url.0, "ro");
    assert_eq!(app.get::<Long>().0, ["rw", "ro"]);
    let both = async { [pools::primary::current().0, pools::replica::current().0] };
    assert_eq!(app.enter(both).await, ["rw", "ro"]);
}

#[subsystem]
async fn migrate(log: &Log) -> std::io::Result<()> {
    log.push("migrate");
    Ok(())
}

mod listen {
    pub const LINE: &str = "listen";
}

#[subsystem(depends_on = [migrate], name = "listener")]
fn listen(log: &Log) {
    log.push(listen::LINE);
}

#[tokio::test]
async fn a_step_runs_before_what_names_it() {
    let log = Log::default();
    let builder = Kernel::builder().select_named("listener").input(log.clone());
    builder.run(async { Ok(()) }).await.unwrap();
    assert_eq!(log.take(), ["migrate", "listen"]);
}

#[kernel::interface]
trait Clock: Send + Sync {
    fn now(&self) -> u8;
}

struct Frozen(u8);

impl Clock for Frozen {
    fn now(&self) -> u8 {
        self.0
    }
}

#[kernel::input]
#[derive(Default)]
struct Attempts(AtomicU32);

#[subsystem(implements = [dyn Clock], retry)]
fn clock(attempts: &Attempts) -> kernel::Result<Frozen> {
    anyhow::ensure!(attempts.0.fetch_add(1, Relaxed) == 2, "not yet");
    Ok(Frozen(12))
}

#[subsystem]
fn noon(clock: Arc<dyn Clock>) -> std::num::Wrapping<u8> {
    std::num::Wrapping(clock.now())
}

#[tokio::test(start_paused = true)]
async fn a_function_is_retried_and_implements_an_interface() {
    let app = Kernel::builder().select::<noon>().input(Attempts::default()).boot().await.unwrap();
    assert_eq!((app.get::<noon>().0, app.get::<Attempts>().0.load(Relaxed)), (12, 3));
}

impl Peer {
    fn is_local(&self) -> bool {
        self.address.starts_with("127.")
    }
}

#[subsystem(when = Peer::is_local)]
fn local() -> char {
    'l'
}

#[subsystem]
fn role(local: Wanted<char>) -> Option<char> {
    local.get().map(|local| *local)
}

#[tokio::test]
async fn a_function_may_be_a_role() {
    for (address, expected) in [("127.0.0.1", Some('l')), ("10.0.0.1", None)] {
        let builder = Kernel::builder().select::<role>().set("peer.address", address);
        assert_eq!(builder.run(async { Ok(*role::current()) }).await.unwrap(), expected);
    }
}

struct Shop(String);

#[subsystem]
fn shop(catalogue: &library::Catalogue, address: std::net::Ipv6Addr) -> Shop {
    Shop(format!("{} at {address}", catalogue.0))
}

#[tokio::test]
async fn a_provider_may_be_in_another_crate_and_private_to_it() {
    let builder = Kernel::builder().select::<shop>();
    let app =
        builder.replace_with::<library::loopback>("::2".parse().unwrap()).boot().await.unwrap();
    assert_eq!(app.get::<shop>().0, "tea at ::2");
}
