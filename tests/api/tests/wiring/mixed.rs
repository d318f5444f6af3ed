//! Each form depends on the other, and the keys mean the same in both.

use std::marker::PhantomData;
use std::sync::Arc;

use kernel::prelude::*;
use kernel::{Schedule, Wanted};

use crate::{Log, lifecycle, planned};

#[subsystem(phase = Foundation, depends_on = [Log])]
#[derive(Providers)]
struct Disk {
    #[provide]
    free: u32,
}
lifecycle!(Disk, |_| Self { free: 10 }, |cx| {
    cx.of::<Log>().push("start Disk");
    Ok(())
});

struct Table(u32);

#[subsystem]
impl Table {
    fn new(disk: &DiskContext, log: &Log) -> Self {
        log.push("new Table");
        Self(disk.free + 1)
    }
}

#[subsystem(phase = Services, depends_on = [Table, Log])]
#[derive(Providers)]
struct Index {
    #[provide]
    rows: u32,
}
lifecycle!(Index, |cx| {
    cx.of::<Log>().push("initialize Index");
    Self { rows: cx.of::<Table>().0 + 1 }
});

#[subsystem(phase = Services, wants = [Table], depends_on = [Log])]
struct Stats;
lifecycle!(
    Stats,
    |cx| {
        cx.of::<Log>().push("initialize Stats");
        Self
    },
    |cx| cx.maybe::<Table>().map(drop).ok_or_else(|| anyhow::anyhow!("no table"))
);

#[subsystem(phase = Runtime, depends_on = [Stats])]
struct Query {
    #[inject]
    index: Arc<IndexContext>,
    #[inject]
    disk: Wanted<DiskContext>,
}

#[tokio::test]
async fn values_flow_through_both_forms_and_only_dependents_of_a_constructor_wait() {
    for schedule in [Schedule::Rounds, Schedule::Eager] {
        let (builder, log) = Log::select::<Query>();
        let read = async {
            let query = Query::current();
            Ok((query.index.rows, query.disk.get().map(|disk| disk.free)))
        };
        assert_eq!(builder.schedule(schedule).run(read).await.unwrap(), (12, Some(10)));
        assert_eq!(log.take(), ["initialize Stats", "start Disk", "new Table", "initialize Index"]);
    }
}

#[test]
fn the_plan_shows_who_is_deferred_until_the_constructor_is_replaced() {
    let deferred = |builder: &kernel::Builder| {
        let plan = builder.plan().unwrap();
        plan.subsystems().filter(|one| one.is_deferred()).map(|one| one.name()).collect::<Vec<_>>()
    };
    let builder = Log::select::<Query>().0;
    assert_eq!(deferred(&builder), ["Index"]);
    assert_eq!(deferred(&builder.replace(Table(0))), [""; 0]);
}

#[tokio::test]
async fn the_reports_name_both_forms() {
    let builder = Log::select::<Query>().0;
    let diagram = kernel::report::PlanReport::new(&builder.plan().unwrap()).to_dot();
    let handle = builder.handle();
    builder.run(async { Ok(()) }).await.unwrap();
    let report = handle.boot_report().unwrap();
    assert_eq!(report.active(), 5);
    for text in [diagram, report.to_string(), report.to_json()] {
        assert!(
            ["Disk", "Table", "Index", "Query"].iter().all(|name| text.contains(name)),
            "{text}"
        );
    }
}

struct Hot;
struct Cold;

#[config(instances = [Tier<Hot> { section = "hot" }, Tier<Cold> { section = "cold" }])]
#[derive(serde::Deserialize)]
struct Tier<T> {
    path: String,
    #[serde(skip)]
    tier: PhantomData<T>,
}

struct Bucket<T>(String, PhantomData<T>);

#[subsystem(instances = [Bucket<Hot>, Bucket<Cold> { name = "archive" }])]
impl<T: Send + Sync + 'static> Bucket<T> {
    fn new(config: &Tier<T>) -> Self {
        Self(config.path.clone(), PhantomData)
    }
}

#[subsystem(instances = [Mirror<Hot>, Mirror<Cold>])]
struct Mirror<T: Send + Sync + 'static> {
    #[inject]
    bucket: Arc<Bucket<T>>,
    #[inject]
    log: Arc<Log>,
}

#[kernel::hooks]
impl<T: Send + Sync + 'static> Mirror<T> {
    #[stop]
    fn flush(&self) {
        self.log.push(&*self.bucket.0);
    }
}

#[tokio::test]
async fn each_instance_has_its_own_dependencies_and_marks() {
    let (builder, log) = Log::select::<Mirror<Hot>>();
    let builder = builder.select::<Mirror<Cold>>().set("hot.path", "ssd").set("cold.path", "tape");
    assert_eq!(planned(&builder), ["Bucket<Hot>", "Mirror<Hot>", "archive", "Mirror<Cold>"]);
    builder.run(async { Ok(()) }).await.unwrap();
    assert_eq!(log.take(), ["tape", "ssd"]);
}

struct Gpu;

#[subsystem(optional, on_demand)]
impl Gpu {
    fn new() -> kernel::Result<Self> {
        anyhow::bail!("no device")
    }
}

#[subsystem(phase = Services, optional, on_demand, depends_on = [Gpu])]
struct Model;
lifecycle!(Model, |_| Self);

#[subsystem(optional, on_demand)]
struct Ranker(#[inject] Arc<kernel::NoProviders<Model>>);

#[subsystem(on_demand)]
struct Results(#[inject] Wanted<Ranker>);

#[tokio::test]
async fn an_optional_constructor_takes_dependents_of_both_forms_with_it() {
    let builder = || Kernel::builder().select::<Results>().policy(FailurePolicy::Degrade);
    assert_eq!(planned(&builder()), ["Gpu", "Model", "Ranker", "Results"]);
    assert_eq!(planned(&builder().without::<Gpu>()), ["Results"]);

    let ranked = async || Ok(Results::current().0.get().map(|ranker| ranker.0.clone()).is_some());
    assert!(!builder().run(ranked()).await.unwrap());
    assert!(builder().replace(Gpu).run(ranked()).await.unwrap());
}
