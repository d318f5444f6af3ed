use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernel::prelude::*;
use metrics::{
    Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};

use crate::shop::{finished, shop};

/// Series by `name label=value ..`.
#[derive(Default)]
struct Store {
    series: Mutex<BTreeMap<String, Arc<AtomicU64>>>,
    described: Mutex<Vec<String>>,
}

impl Store {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let labels = key.labels().map(|label| format!(" {}={}", label.key(), label.value()));
        let name = key.name().to_owned() + &labels.collect::<String>();
        self.series.lock().unwrap().entry(name).or_default().clone()
    }

    fn count(&self, series: &str) -> Option<u64> {
        self.series.lock().unwrap().get(series).map(|cell| cell.load(Ordering::Relaxed))
    }

    fn gauge(&self, series: &str) -> Option<f64> {
        self.count(series).map(f64::from_bits)
    }
}

impl Recorder for Store {
    fn describe_counter(&self, name: KeyName, _: Option<Unit>, _: SharedString) {
        self.described.lock().unwrap().push(name.as_str().to_owned());
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, text: SharedString) {
        self.describe_counter(name, unit, text);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, text: SharedString) {
        self.describe_counter(name, unit, text);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(LastSample(self.cell(key))))
    }
}

struct LastSample(Arc<AtomicU64>);

impl HistogramFn for LastSample {
    fn record(&self, value: f64) {
        self.0.store(value.to_bits(), Ordering::Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn the_figures_of_both_reports_are_published_as_each_completes() {
    let store = Store::default();
    let _installed = metrics::set_default_local_recorder(&store);
    let app = shop("").metrics().boot().await.unwrap();
    for (series, value) in [
        ("kernel_running", 1.0),
        ("kernel_time_to_ready_seconds", 0.23),
        ("kernel_active_subsystems", 5.0),
        ("kernel_phase_seconds during=boot phase=Services", 0.19),
        ("kernel_round_seconds phase=Services round=2", 0.09),
        ("kernel_hook_seconds subsystem=Db stage=start", 0.1),
        ("kernel_barrier_wait_seconds subsystem=Search barrier=round", 0.07),
        ("kernel_critical_path_seconds during=boot", 0.15),
        ("kernel_eager_saving_seconds during=boot", 0.07),
    ] {
        assert_eq!(store.gauge(series), Some(value), "{series}");
    }

    app.shutdown().await.unwrap();
    assert_eq!(store.gauge("kernel_running"), Some(0.0));
    assert_eq!(store.gauge("kernel_elapsed_seconds during=shutdown"), Some(0.09));
    assert_eq!(store.gauge("kernel_hook_seconds subsystem=Db stage=stop"), Some(0.04));

    let described = store.described.lock().unwrap();
    for series in store.series.lock().unwrap().keys() {
        assert!(described.iter().any(|name| series.split(' ').next() == Some(name)), "{series}");
    }
    for name in described.iter() {
        assert!(
            include_str!("../../../../docs/reports.md").contains(name),
            "{name} is undocumented"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn failures_and_removals_are_published_and_a_failed_boot_has_no_time_to_ready() {
    let store = Store::default();
    let _installed = metrics::set_default_local_recorder(&store);
    finished(shop("Index").metrics()).await;
    assert_eq!(store.gauge("kernel_time_to_ready_seconds"), None);
    assert_eq!(store.gauge("kernel_elapsed_seconds during=boot"), Some(0.05));

    finished(shop("Index").policy(FailurePolicy::Degrade).metrics()).await;
    assert_eq!(store.count("kernel_failures_total subsystem=Index stage=start"), Some(2));
    assert_eq!(store.gauge("kernel_removed subsystem=Search reason=dependency_failed"), Some(1.0));
}

#[subsystem(phase = Runtime)]
struct Flaky;

impl Lifecycle for Flaky {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let restart = kernel::Restart::new().limit(3, Duration::from_secs(3600));
        cx.spawn_supervised("poll", restart, || async { anyhow::bail!("no answer") });
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn restarts_are_counted_apart_from_the_failure_that_ends_them() {
    let store = Store::default();
    let _installed = metrics::set_default_local_recorder(&store);
    let app = Kernel::builder().select::<Flaky>().metrics().boot().await.unwrap();
    app.wait().await.unwrap_err();
    assert_eq!(store.count("kernel_task_restarts_total subsystem=Flaky"), Some(3));
    assert_eq!(store.count("kernel_failures_total subsystem=Flaky stage=task"), Some(1));
}

#[subsystem(phase = Runtime)]
struct Cruncher;

impl Lifecycle for Cruncher {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        cx.spawn_graceful("crunch", |_| async {
            std::thread::sleep(Duration::from_millis(60));
            Ok(())
        });
        Ok(())
    }
}

#[tokio::test]
async fn a_poll_that_blocks_is_recorded_in_seconds() {
    let store = Store::default();
    let _installed = metrics::set_default_local_recorder(&store);
    Kernel::builder().select::<Cruncher>().metrics().run(async { Ok(()) }).await.unwrap();
    let seconds = store.gauge("kernel_task_blocked_seconds subsystem=Cruncher").unwrap();
    assert!((0.06..60.0).contains(&seconds), "{seconds}");
}
