//! What `#[kernel::key]`, `each` and `per` declare.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kernel::prelude::*;
use kernel::{KeyName, Keyed};
use tokio::time::sleep;

use crate::{Log, planned};

#[kernel::key(name = "region")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Region {
    East,
    West,
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

struct Uplink;

#[subsystem(restart)]
fn uplink() -> Uplink {
    Uplink
}

struct Depot(String);

#[subsystem(per = Region)]
fn depot(region: &Region, _: &Uplink) -> Depot {
    Depot(format!("depot {region}"))
}

#[subsystem(per = Region)]
struct Fleet(#[inject] Arc<Depot>, #[inject] Arc<Region>);

struct Driver(String);

#[subsystem(per = Region)]
impl Driver {
    fn new(fleet: &Fleet) -> Self {
        Self(format!("{} of {}", fleet.0.0, fleet.1))
    }
}

#[kernel::every("1h", per = Region)]
fn patrol(driver: &Driver, log: &Log) {
    log.push(format!("{} in {}", driver.0, Region::current()));
}

#[subsystem]
struct Dispatch(#[inject] Keyed<Region>);

#[tokio::test(start_paused = true)]
async fn functions_structs_and_marks_exist_for_each_key() {
    let (builder, log) = Log::select::<Dispatch>();
    assert_eq!(planned(&builder), ["uplink", "region", "Dispatch"]);
    let app = builder.boot().await.unwrap();
    let regions = app.get::<Dispatch>().0.clone();
    for region in [Region::East, Region::West] {
        let lease = regions.open(region.clone()).await.unwrap();
        assert_eq!(lease.get::<depot>().0, format!("depot {region}"));
        assert_eq!(*lease.get::<Fleet>().1, region);
        sleep(Duration::from_secs(1)).await;
        assert_eq!(log.take(), [format!("depot {region} of {region} in {region}")]);
    }
    app.shutdown().await.unwrap();
}

#[config(each = "feeds", on_demand, validate = Self::check)]
#[derive(serde::Deserialize)]
struct Feed {
    url: String,
}

impl Feed {
    fn check(&self) -> kernel::Result<()> {
        anyhow::ensure!(self.url.contains(':'), "a url has a scheme");
        Ok(())
    }
}

#[kernel::task(per = Feed, restart)]
async fn pull(name: &KeyName, owned: KeyName, feed: &Feed, log: &Log) {
    log.push(format!("{name} {owned} {}", feed.url));
}

#[tokio::test(start_paused = true)]
async fn each_entry_of_a_table_is_a_key_with_a_name() {
    let (builder, log) = Log::select::<pull>();
    let builder = builder.set("feeds.eu.url", "feed:eu").set("feeds.us.url", "feed:us");
    let app = builder.boot().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let mut lines = log.take();
    lines.sort();
    assert_eq!(lines, ["eu eu feed:eu", "us us feed:us"]);
    app.shutdown().await.unwrap();
}

#[test]
fn each_entry_is_validated() {
    let builder = Log::select::<pull>().0.set("feeds.eu.url", "feed:eu").set("feeds.us.url", "us");
    let error = builder.check().unwrap_err().to_string();
    assert!(error.contains("feeds.us") && error.contains("a url has a scheme"), "{error}");
}

#[kernel::key]
#[derive(Clone, PartialEq, Eq, Hash)]
struct Zone;

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("zone")
    }
}

#[subsystem(unregistered)]
struct Atlas {
    #[inject]
    _zones: Keyed<Zone>,
}

#[subsystem(per = Zone)]
fn chart(_: &Atlas) {}

#[test]
fn a_cycle_through_keyed_is_an_error_of_the_plan() {
    let error = Kernel::builder().select::<Atlas>().plan().unwrap_err().to_string();
    assert!(
        error.contains("cycle") && error.contains("Atlas") && error.contains("Zone"),
        "{error}"
    );
}
