//! Constructors, attempts and generations in the reports and the metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use kernel::event::DownReason;
use kernel::prelude::*;
use kernel::{Builder, Restart, Stage, Wanted};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::metrics::{exporter, scrape};
use crate::shop::ms;

/// Each wait is a random 10 to 20 ms.
const SOON: Restart = Restart::forever().backoff(ms(20), ms(20));

#[kernel::input]
#[derive(Default)]
struct Refusals(AtomicU32);

struct Pool;

#[subsystem(on_demand, retry = SOON, restart = SOON)]
impl Pool {
    async fn new(refusals: &Refusals) -> kernel::Result<Self> {
        sleep(ms(10)).await;
        let refuse = |left: u32| left.checked_sub(1);
        let refused = refusals.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, refuse);
        anyhow::ensure!(refused.is_err(), "<refused>");
        Ok(Self)
    }

    #[stop]
    async fn close(&self) {
        sleep(ms(5)).await;
    }
}

#[subsystem(on_demand, restart)]
struct Jobs {
    #[inject]
    _pool: Arc<Pool>,
}

struct Quiet;

#[subsystem(on_demand, restart)]
impl Quiet {
    fn new() -> Self {
        Self
    }
}

fn jobs(refusals: u32) -> Builder {
    Kernel::builder().select::<Jobs>().input(Refusals(refusals.into()))
}

fn parse(json: String) -> Value {
    serde_json::from_str(&json).unwrap()
}

fn row(waterfall: &str, name: &str) -> String {
    let row = waterfall.lines().find(|line| line.trim_start().starts_with(name));
    row.unwrap_or_else(|| panic!("no row for {name} in\n{waterfall}")).to_owned()
}

#[tokio::test(start_paused = true)]
async fn each_attempt_of_a_constructor_is_in_every_form_of_the_boot_report() {
    let app = jobs(2).boot().await.unwrap();
    let report = app.handle().boot_report().unwrap();
    let start = report.timeline().hook("Pool", Stage::Start).unwrap();
    assert!(start.is_constructor());
    assert_eq!((start.attempts(), start.generation()), (3, 1));
    let [first, second] = start.retries() else { panic!("{start:?}") };
    assert_eq!((first.attempt(), first.failed_at(), second.attempt()), (1, ms(10), 2));
    assert!((second.failed_at() - first.delay()).abs_diff(ms(20)) <= ms(1));
    assert_eq!(report.active(), 2);

    let text = report.to_string();
    let mut bars: Vec<_> = row(&text, "Pool").split('|').nth(1).unwrap().chars().collect();
    bars.dedup();
    assert_eq!(String::from_iter(bars), "x~x~+", "{text}");
    assert!(row(&text, "Pool").ends_with("| 3 attempts"), "{text}");
    assert!(text.contains("+ constructor  ~ backoff"), "{text}");
    assert!(
        text.contains("Retries\n  attempt 2 of 3: `Pool` failed to start: <refused>"),
        "{text}"
    );
    let page = report.to_html();
    assert!(page.contains("3 attempts") && !page.contains("<refused>"));

    let document = parse(report.to_json());
    assert_eq!(document["version"], 1);
    let hook = &document["hooks"][0];
    assert_eq!([&hook["constructor"], &hook["attempts"]], [&json!(true), &json!(3)]);
    assert_eq!(hook["retries"][0]["failed_at_us"], 10_000);
    let planned = &document["plan"]["subsystems"][0];
    assert_eq!(
        [&planned["constructor"], &planned["restart"], &planned["deferred"]],
        [true, true, false]
    );

    let trace = parse(report.to_trace());
    let names =
        trace["traceEvents"].as_array().unwrap().iter().map(|e| e["name"].as_str().unwrap());
    let names: Vec<_> =
        names.filter(|name| name.starts_with("attempt") || *name == "backoff").collect();
    assert_eq!(names, ["attempt 1", "backoff", "attempt 2", "backoff"]);
}

#[tokio::test(start_paused = true)]
async fn the_shutdown_report_has_each_outage_and_the_generation_that_stopped() {
    let app = jobs(0).boot().await.unwrap();
    let handle = app.handle().clone();
    sleep(ms(90)).await;
    handle.restart::<Pool>().await.unwrap();
    handle.stop::<Jobs>().await.unwrap();
    sleep(ms(40)).await;
    app.shutdown().await.unwrap();

    let report = handle.shutdown_report().unwrap();
    let outages = report.timeline().outages().iter();
    let outages: Vec<_> = outages
        .map(|o| (o.subsystem(), o.reason(), o.since_boot(), o.elapsed(), o.back_as()))
        .collect();
    assert_eq!(
        outages,
        [
            ("Pool", DownReason::Restarted, ms(100), ms(15), Some(2)),
            ("Jobs", DownReason::Following("Pool"), ms(100), ms(15), Some(2)),
            ("Jobs", DownReason::Held, ms(115), ms(40), None),
        ]
    );
    let hooks = report.timeline().hooks().iter().map(|hook| (hook.subsystem(), hook.generation()));
    assert_eq!(Vec::from_iter(hooks), [("Pool", 2)]);

    let text = report.to_string();
    assert!(row(&text, "Pool").ends_with("| generation 2"), "{text}");
    let notes = "Outages\n  \
        `Pool` went down at 100 ms (a restart was requested), and was back 15.0 ms later as generation 2\n  \
        `Jobs` went down at 115 ms (it is held down), and did not come back\n";
    assert!(text.contains(notes), "{text}");
    let expected = json!({
        "subsystem": "Jobs", "reason": "following", "because_of": "Pool",
        "since_boot_us": 100_000, "elapsed_us": 15_000, "back_as": 2,
    });
    assert_eq!(parse(report.to_json())["outages"][1], expected);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_a_restart_began_counts_from_the_beginning_of_the_shutdown() {
    let app = jobs(0).boot().await.unwrap();
    let handle = app.handle().clone();
    let shutdown = async {
        sleep(ms(2)).await;
        app.shutdown().await.unwrap();
    };
    tokio::join!(handle.restart::<Pool>(), shutdown).0.unwrap_err();
    let report = handle.shutdown_report().unwrap();
    let stop = report.timeline().hook("Pool", Stage::Stop).unwrap();
    assert_eq!((stop.began(), stop.elapsed(), report.timeline().elapsed()), (ms(0), ms(3), ms(3)));
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_restarts_change_neither_the_boot_report_nor_the_number_of_series() {
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    let app = jobs(40).select::<Quiet>().metrics().boot().await.unwrap();
    let handle = app.handle().clone();
    let boot = handle.boot_report().unwrap();
    let start = boot.timeline().hook("Pool", Stage::Start).unwrap();
    assert_eq!((start.attempts(), start.retries().len()), (41, 40));
    assert_eq!(scrape(&exporter)["kernel_down_total subsystem=Quiet reason=restarted"], 0.0);

    // Its events are long forgotten by the end.
    handle.restart::<Pool>().await.unwrap();
    let mut sizes = Vec::new();
    for _ in 0..2 {
        for _ in 0..5_000 {
            handle.restart::<Quiet>().await.unwrap();
        }
        sizes.push((handle.events().len(), Vec::from_iter(scrape(&exporter).into_keys())));
    }
    assert_eq!(sizes[0], sizes[1]);
    let series = scrape(&exporter);
    for (name, expected) in [
        ("kernel_down_total subsystem=Quiet reason=restarted", 10_000.0),
        ("kernel_down_total subsystem=Jobs reason=following", 1.0),
        ("kernel_generation subsystem=Quiet", 10_001.0),
        ("kernel_retries_total subsystem=Pool", 40.0),
        ("kernel_subsystem_up subsystem=Quiet", 1.0),
        ("kernel_dropped_events_total", 0.0),
    ] {
        assert_eq!(series[name], expected, "{name}");
    }
    crate::metrics::assert_described(&exporter);

    let mut expected = parse(boot.to_json());
    let hooks = expected["hooks"].as_array_mut().unwrap();
    hooks.iter_mut().for_each(|hook| hook["retries"].as_array_mut().unwrap().truncate(32));
    assert_eq!(parse(handle.boot_report().unwrap().to_json()), expected);

    app.shutdown().await.unwrap();
    assert_eq!(scrape(&exporter)["kernel_subsystem_up subsystem=Quiet"], 0.0);
    let shutdown = handle.shutdown_report().unwrap();
    let generation = |name| shutdown.timeline().hook(name, Stage::Stop).unwrap().generation();
    assert_eq!((generation("Pool"), generation("Quiet")), (2, 10_001));
    assert!(shutdown.to_string().lines().count() < 20, "{shutdown}");
}

struct Flaky;

#[subsystem(on_demand, optional, restart = SOON)]
impl Flaky {
    fn new(refusals: &Refusals) -> kernel::Result<Self> {
        anyhow::ensure!(refusals.0.swap(0, Ordering::Relaxed) == 0, "not yet");
        Ok(Self)
    }
}

#[subsystem(on_demand, optional, restart)]
struct Follower {
    #[inject]
    _flaky: Arc<Flaky>,
}

#[subsystem(on_demand)]
struct Front {
    #[inject]
    _follower: Wanted<Follower>,
}

#[tokio::test(start_paused = true)]
async fn what_rejoins_after_the_boot_stays_down_in_its_report() {
    let kernel = Kernel::builder().select::<Front>().input(Refusals(1.into()));
    let app = kernel.boot().await.unwrap();
    let report = app.handle().boot_report().unwrap();
    let text = report.to_string();
    assert!(text.contains("1 of 3 subsystems active"), "{text}");
    assert!(
        row(&text, "Flaky").ends_with("| failed") && row(&text, "Follower").ends_with("| down")
    );

    sleep(ms(100)).await;
    assert_eq!(app.handle().health().subsystem("Follower").unwrap().generation(), 2);
    assert_eq!(app.handle().boot_report().unwrap().to_json(), report.to_json());
}

struct Schema;

#[subsystem(on_demand)]
impl Schema {
    async fn new() -> Self {
        sleep(ms(10)).await;
        Self
    }
}

#[subsystem(on_demand, phase = Services, depends_on = [Schema])]
struct Late;

impl Lifecycle for Late {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        sleep(ms(30)).await;
        Ok(Self)
    }
}

#[tokio::test(start_paused = true)]
async fn an_initialize_that_was_put_off_is_on_the_critical_path_and_is_no_barrier() {
    let app = Kernel::builder().select::<Late>().boot().await.unwrap();
    let report = app.handle().boot_report().unwrap();
    let timeline = report.timeline();
    assert_eq!(timeline.critical_path(), ["Schema", "Late"]);
    assert_eq!((timeline.critical_path_time(), timeline.eager_saving()), (ms(40), ms(0)));
    assert!(report.waits().iter().all(|wait| wait.for_round().is_zero()));
    assert!(!report.to_string().contains("Initialize"), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_outlives_its_stop_is_listed_and_counted() {
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    let kernel = Kernel::builder().select::<Schema>().metrics();
    let handle = kernel.handle();
    let _kept = kernel.run(async { Ok(Schema::current()) }).await.unwrap();

    let report = handle.shutdown_report().unwrap();
    assert!(report.to_string().contains("Leaks\n  1 clone of the `Arc` of `Schema` outlived"));
    assert_eq!(parse(report.to_json())["leaks"], json!([{ "subsystem": "Schema", "clones": 1 }]));
    assert_eq!(scrape(&exporter)["kernel_leaks_total subsystem=Schema"], 1.0);
}
