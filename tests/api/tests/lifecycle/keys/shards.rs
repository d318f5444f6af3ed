//! A second type of key, whose subsystems stop side by side.

use std::fmt;

use kernel::prelude::*;
use kernel::{Builder, Keyed};

use super::{Tenant, boot, kernel};
use crate::script::Script;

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
