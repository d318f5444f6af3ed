//! Keys of three subsystems each, against the maps that people write by hand.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Result, bail, ensure};
use kernel::prelude::*;
use kernel::{App, Keyed, Stopping};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::measure::{Flavor, interleave, take_turns};
use crate::{alloc, table};

const KEYS: u32 = 10_000;
/// This key and all later ones fail to open.
const FAILING: u32 = 1 << 30;

#[kernel::key]
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tenant(u32);

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

struct Store(u32);

#[subsystem(per = Tenant)]
fn store(tenant: &Tenant) -> Result<Store> {
    if tenant.0 >= FAILING {
        bail!("no such tenant");
    }
    Ok(Store(tenant.0))
}

#[subsystem(per = Tenant)]
struct Cache(#[inject] Arc<Store>);

#[kernel::task(per = Tenant)]
async fn pump(cache: &Cache, stopping: Stopping) {
    stopping.requested().await;
    black_box(cache.0.0);
}

#[subsystem(on_demand)]
struct Tenants(#[inject] Keyed<Tenant>);

#[config(each = "sources", on_demand)]
#[derive(serde::Deserialize)]
struct Source {
    url: String,
}

static CONNECTED: AtomicUsize = AtomicUsize::new(0);

#[subsystem(per = Source)]
fn connection(source: &Source) {
    black_box(&source.url);
    CONNECTED.fetch_add(1, Relaxed);
}

#[subsystem(on_demand)]
struct Sources(#[inject] Keyed<Source>);

pub fn run() -> Result<()> {
    let flavor = Flavor::two_workers()?;
    lease(&flavor)?;
    open_and_close(&flavor)?;
    memory(&flavor)?;
    failures(&flavor)?;
    reload(&flavor)
}

fn boot(flavor: &Flavor) -> Result<(App, Keyed<Tenant>)> {
    let kernel = Kernel::service("bench").set("kernel.keys.Tenant.max_open", 10 * KEYS);
    let app = flavor.run(kernel.select::<Tenants>().boot())?;
    let tenants = app.get::<Tenants>().0.clone();
    Ok((app, tenants))
}

fn stop(flavor: &Flavor, app: App) -> Result<()> {
    Ok(flavor.run(async move { app.shutdown().await })?)
}

/// The seconds for each key, when both workers call `work` with half of `count` keys each.
fn on_both<F>(flavor: &Flavor, count: u32, work: impl Fn(u32) -> F + Clone + Send + 'static) -> f64
where
    F: Future<Output = ()> + Send,
{
    let began = Instant::now();
    flavor.run(async move {
        let half = move |first: u32| {
            let work = work.clone();
            async move {
                for key in (first..count).step_by(2) {
                    work(key).await;
                }
            }
        };
        JoinSet::from_iter([half(0), half(1)]).join_all().await;
    });
    began.elapsed().as_secs_f64() / f64::from(count)
}

fn lease(flavor: &Flavor) -> Result<()> {
    let (app, tenants) = boot(flavor)?;
    // Leaked, so that neither candidate pays for a shared count of references.
    let tenants: &Keyed<Tenant> = Box::leak(Box::new(tenants));
    let map: HashMap<_, _> = (0..100).map(|key| (Tenant(key), Arc::new(Store(key)))).collect();
    let map: &RwLock<_> = Box::leak(Box::new(RwLock::new(map)));
    for (work, keys) in [("A lease on one key", 1), ("A lease on one of 100 keys", 100)] {
        let ours = move |turn: u32| async move {
            black_box(tenants.open(Tenant(turn / 2 % keys)).await.unwrap().get::<store>().0);
        };
        let by_hand = move |turn: u32| async move {
            let store = map.read().unwrap()[&Tenant(turn / 2 % keys)].clone();
            black_box(store.0);
        };
        let [ours, base] = interleave(
            Duration::from_secs(2),
            [&|| on_both(flavor, 200_000, ours), &|| on_both(flavor, 200_000, by_hand)],
        );
        table::ratio((work, flavor.name), &ours, ("`RwLock<HashMap>`", &base), &[]);
    }
    stop(flavor, app)
}

fn open_and_close(flavor: &Flavor) -> Result<()> {
    let (app, tenants) = boot(flavor)?;
    let ours = |count| seconds(flavor, cycle(tenants.clone(), count));
    let [few, by_hand, many] = take_turns(
        5,
        [&|| ours(KEYS), &|| seconds(flavor, cycle_by_hand(KEYS)), &|| ours(10 * KEYS)],
    );
    table::ratio(("Open and close 10,000 keys", flavor.name), &few, ("by hand", &by_hand), &[]);
    table::ratio(("Open and close 100,000 keys", flavor.name), &many, ("10,000", &few), &[]);
    stop(flavor, app)
}

fn seconds(flavor: &Flavor, work: impl Future<Output = ()> + Send + 'static) -> f64 {
    let began = Instant::now();
    flavor.run(work);
    began.elapsed().as_secs_f64()
}

async fn open(tenants: Keyed<Tenant>, count: u32) {
    for key in 0..count {
        tenants.open(Tenant(key)).await.unwrap();
    }
}

async fn cycle(tenants: Keyed<Tenant>, count: u32) {
    open(tenants.clone(), count).await;
    for key in 0..count {
        tenants.close(&Tenant(key)).await.unwrap();
    }
}

async fn cycle_by_hand(count: u32) {
    let map = RwLock::new(HashMap::new());
    for key in 0..count {
        let (cache, token) = (Arc::new(Cache(Arc::new(Store(key)))), CancellationToken::new());
        let (held, cancelled) = (cache.clone(), token.clone().cancelled_owned());
        let task = tokio::spawn(async move {
            cancelled.await;
            black_box(held.0.0);
        });
        map.write().unwrap().insert(Tenant(key), (cache, token, task));
    }
    for key in 0..count {
        let (_cache, token, task) = map.write().unwrap().remove(&Tenant(key)).unwrap();
        token.cancel();
        task.await.unwrap();
    }
}

fn memory(flavor: &Flavor) -> Result<()> {
    for count in [KEYS, 10 * KEYS] {
        let (app, tenants) = boot(flavor)?;
        alloc::start();
        flavor.run(open(tenants, count));
        let bytes = alloc::stop().live / count as isize;
        let work = format!("Bytes per open key of {count}, with its values and task");
        table::row([&work, flavor.name, &bytes.to_string(), "", "", ""]);
        stop(flavor, app)?;
    }
    Ok(())
}

fn failures(flavor: &Flavor) -> Result<()> {
    let (app, tenants) = boot(flavor)?;
    let peak = |first: u32, count: u32| {
        let tenants = tenants.clone();
        let fail = move |key| {
            let tenants = tenants.clone();
            async move { assert!(tenants.open(Tenant(first + key)).await.is_err()) }
        };
        alloc::start();
        on_both(flavor, count, fail);
        alloc::stop().peak
    };
    // The first batch fills what is kept of recent failures.
    let (first, more) = (peak(FAILING, KEYS), peak(FAILING + KEYS, 1_000_000));
    let (ours, base) = (format!("{more} more"), format!("the first 10,000 {first}"));
    table::row(["Peak bytes of a million failed opens", flavor.name, &ours, &base, "", ""]);
    ensure!(more < first, "the heap grows with the number of keys that failed");
    stop(flavor, app)
}

fn reload(flavor: &Flavor) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("bench.toml");
    let others: String = (1..KEYS).map(|key| format!("s{key}.url = 'old'\n")).collect();
    let write = |url: &str| fs::write(&file, format!("[sources]\ns0.url = '{url}'\n{others}"));
    write("old")?;
    let app = flavor.run(Kernel::builder().config_file(&file).select::<Sources>().boot())?;
    let all_open = || {
        let sources = app.get::<Sources>().0.clone();
        flavor.run(async move {
            for key in 0..KEYS {
                sources.open(format!("s{key}").as_str().into()).await.unwrap();
            }
        });
        CONNECTED.load(Relaxed)
    };
    let before = all_open();
    write("new")?;
    let began = Instant::now();
    app.handle().reload()?;
    let (took, rebuilt) = (table::seconds(began.elapsed().as_secs_f64()), all_open() - before);
    let work = "A reload that changes one of 10,000 entries";
    table::row([work, flavor.name, &took, "", "", &format!("keys rebuilt: {rebuilt}")]);
    ensure!(rebuilt == 1, "the reload rebuilt {rebuilt} keys");
    stop(flavor, app)
}
