//! A second type of key, whose subsystems stop side by side.

use std::fmt;

use kernel::prelude::*;
use kernel::{Builder, Keyed};
use tokio::time::sleep;

use super::{Tenant, boot, kernel};
use crate::script::{Script, secs};

#[kernel::key]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shard(u8);

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[kernel::input]
struct Disk(&'static str);

macro_rules! files {
    ($($name:ident)+) => {$(
        struct $name;

        #[subsystem(per = Shard)]
        impl $name {
            fn new(_: &Disk) -> Self {
                Self
            }

            #[stop]
            fn close(&self) {}
        }
    )+};
}
files!(Rows Columns Postings Journal);

const UNREACHABLE: Shard = Shard(255);
/// Its first attempt is refused, and its second hangs.
const SILENT: Shard = Shard(254);

#[subsystem(per = Shard, retry)]
async fn mount(shard: &Shard, script: &Script) -> kernel::Result<()> {
    if *shard == SILENT && script.has("refused") {
        std::future::pending::<()>().await;
    } else if [UNREACHABLE, SILENT].contains(shard) {
        script.note("refused");
        anyhow::bail!("no route");
    }
    Ok(())
}

#[subsystem(on_demand)]
struct Shards(#[inject] Keyed<Shard>);

fn with_shards() -> Builder {
    kernel(&Script::new()).input(Disk("real")).select::<Shards>()
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_entered_where_its_future_runs_and_not_where_that_was_made() {
    let (app, tenants) = boot(with_shards()).await;
    let shard = app.get::<Shards>().0.open(Shard(1)).await.unwrap();
    let (a, b) =
        (tenants.open(Tenant("a")).await.unwrap(), tenants.open(Tenant("b")).await.unwrap());
    let read = || async { (Tenant::try_current().ok().map(|it| it.0), Shard::current().0) };
    let in_a = a.enter(async { b.enter(shard.enter(read())).await });
    assert_eq!(in_a.await, (Some("b"), 1));
    assert_eq!(a.enter(shard.enter(read())).await, (Some("a"), 1));
    assert_eq!(Disk("bound").bind(shard.enter(async { Disk::current().0 })).await, "bound");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_key_that_has_stopped_cleanly_is_never_taken_for_a_stuck_one() {
    let (app, _) = boot(with_shards()).await;
    let users = (0..4).map(|number| {
        let (shards, shard) = (app.get::<Shards>().0.clone(), Shard(number));
        tokio::spawn(async move {
            for _ in 0..250 {
                let (closed, opened) =
                    tokio::join!(biased; shards.close(&shard), shards.open(shard));
                closed.and(opened).unwrap();
            }
        })
    });
    futures_util::future::try_join_all(users).await.unwrap();
    app.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_task_of_a_key_outlives_the_shutdown() {
    for _ in 0..200 {
        let (app, _) = boot(with_shards()).await;
        drop(app.get::<Shards>().0.open(Shard(1)).await.unwrap());
        app.shutdown().await.unwrap();
        let tasks = app.handle().tasks();
        assert!(tasks.is_empty(), "{tasks}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_may_open_in_the_drain_but_does_not_retry() {
    shut_down_while_opening(UNREACHABLE).await;
    shut_down_while_opening(SILENT).await;
}

async fn shut_down_while_opening(shard: Shard) {
    let script = Script::new();
    let kernel = kernel(&script).input(Disk("real")).select::<Shards>().drain_delay(secs(5));
    let (app, _) = boot(kernel).await;
    let shards = app.get::<Shards>().0.clone();
    let (opened, ()) = tokio::join!(shards.open(shard), async {
        sleep(secs(3)).await;
        app.handle().request_shutdown();
    });
    let error = opened.unwrap_err().to_string();
    assert!(error.contains("no route") && script.elapsed() == secs(3), "{error}");
    assert!(shards.open(Shard(1)).await.is_ok());
    app.wait().await.unwrap();
}
