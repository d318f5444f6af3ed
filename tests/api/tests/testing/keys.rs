//! Faults in the subsystems of a key.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::{fmt, future};

use kernel::prelude::*;
use kernel::testing::{Fault, Rehearsal, transcript};
use kernel::{Builder, KeyName, Keyed, Stage};
use tokio::task::yield_now;

use crate::rehearsal::failed_cases;

#[kernel::key]
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shard(u8);

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

struct Volume;

#[subsystem(on_demand, restart)]
fn volume() -> Volume {
    Volume
}

struct Segment;

#[subsystem(per = Shard)]
async fn segment(_: &Shard, _: &Volume) -> Segment {
    yield_now().await;
    Segment
}

#[kernel::task(per = Shard)]
async fn merge(_: &Segment) {
    future::pending().await
}

#[kernel::task(per = Shard, restart)]
async fn mirror(_: &Segment, stopping: kernel::Stopping) {
    stopping.requested().await
}

#[kernel::check("5s", per = Shard)]
async fn intact(_: &Segment) {}

#[subsystem(on_demand)]
struct Shards(#[inject] Keyed<Shard>);

fn sharded() -> Builder {
    Kernel::builder().select::<Shards>()
}

#[tokio::test(start_paused = true)]
async fn an_injected_fault_fails_each_key_and_the_transcript_names_it() {
    let app = sharded().inject::<segment>(Stage::Start, Fault::Error).boot().await.unwrap();
    for shard in [1, 2] {
        let error = app.get::<Shards>().0.open(Shard(shard)).await.unwrap_err().to_string();
        assert_eq!(error, format!("`segment` of key `{shard}` failed to start: injected error"));
    }
    let handle = app.handle();
    app.shutdown().await.unwrap();
    let mut lines = transcript(&handle.events());
    lines.retain(|line| line.contains('['));
    assert_eq!(lines, ["start segment[1]: error", "start segment[2]: error"]);
}

#[tokio::test(start_paused = true)]
async fn keys_that_the_exercise_opens_get_every_kind_of_fault_and_recover() {
    let rehearsal = Rehearsal::new(sharded).exercise(async |_| {
        for shard in [1, 2] {
            Shards::current().0.open(Shard(shard)).await?;
        }
        Ok(())
    });
    let report = rehearsal.run().await.unwrap();
    for case in [
        "segment:start:panic",
        "segment:start:shutdown",
        "segment:start:cancel@1",
        "segment:stop:hang",
        "merge/merge:task:error",
        "mirror/mirror:task:panic",
        "volume:restart",
    ] {
        assert!(report.outcome(case).is_some(), "{case} is not in\n{report}");
    }
    assert!(report.outcome("Shard:start:error").is_none(), "a set has no code of the user's");

    let mut lines = transcript(report.outcome("segment:start:error").unwrap().events());
    lines.retain(|line| line.starts_with("start segment"));
    assert_eq!(lines, ["start segment[1]: error", "start segment[1]: ok", "start segment[2]: ok"]);
    let table = report.to_string();
    let row = table.lines().find(|row| row.starts_with("merge") && row.contains("task")).unwrap();
    assert!(row.contains("closes the key"), "{table}");
}

/// The feeds that are locked.
#[kernel::input]
#[derive(Default)]
struct Locks(Mutex<HashSet<String>>);

#[config(each = "feeds", on_demand)]
#[derive(serde::Deserialize)]
struct FeedConfig {
    unlocks: bool,
}

struct FeedLock(KeyName, Option<Arc<Locks>>);

#[subsystem(per = FeedConfig)]
impl FeedLock {
    fn new(name: KeyName, config: &FeedConfig, locks: Arc<Locks>) -> kernel::Result<Self> {
        anyhow::ensure!(locks.0.lock().unwrap().insert(name.to_string()), "locked already");
        Ok(Self(name, config.unlocks.then_some(locks)))
    }

    #[task]
    async fn follow(&self) {
        future::pending().await
    }

    #[stop]
    fn unlock(&self) {
        self.1.iter().for_each(|locks| assert!(locks.0.lock().unwrap().remove(&*self.0)));
    }
}

fn feeds(unlocks: bool) -> Builder {
    let kernel = Kernel::builder().select::<FeedLock>().input(Locks::default());
    kernel.set("feeds.eu.unlocks", unlocks)
}

#[tokio::test(start_paused = true)]
async fn a_declared_key_that_cannot_open_a_second_time_is_found_without_an_exercise() {
    Rehearsal::new(|| feeds(true)).run().await.unwrap();

    let error = Rehearsal::new(|| feeds(false)).run().await.unwrap_err();
    let cases = ["FeedLock/follow:task:error", "FeedLock/follow:task:panic"];
    assert_eq!(failed_cases(&error), cases, "{error}");
    assert!(error.to_string().contains("of key `eu` failed to start: locked already"), "{error}");
}
