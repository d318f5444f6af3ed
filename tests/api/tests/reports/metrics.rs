use std::collections::BTreeMap;
use std::time::Duration;

use kernel::prelude::*;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use crate::shop::{finished, shop};

const MANUAL: &str = include_str!("../../../../docs/reference.md");

pub fn exporter() -> PrometheusRecorder {
    PrometheusBuilder::new().build_recorder()
}

/// What a scrape gives, with each series as `name label=value ..`.
pub fn scrape(exporter: &PrometheusRecorder) -> BTreeMap<String, f64> {
    let page = exporter.handle().render();
    let samples = page.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        (series.replace(['{', ','], " ").replace(['"', '}'], ""), value.parse().unwrap())
    };
    samples.map(sample).collect()
}

fn value(exporter: &PrometheusRecorder, series: &str) -> Option<f64> {
    scrape(exporter).get(series).copied()
}

#[tokio::test(start_paused = true)]
async fn the_figures_of_both_reports_are_published_as_each_completes() {
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    let app = shop("").metrics().boot().await.unwrap();
    for (series, expected) in [
        ("kernel_running", 1.0),
        ("kernel_time_to_ready_seconds", 0.23),
        ("kernel_active_subsystems", 5.0),
        ("kernel_phase_seconds during=boot phase=Services", 0.19),
        ("kernel_round_seconds phase=Services round=2", 0.09),
        ("kernel_hook_seconds subsystem=Db stage=start", 0.1),
        ("kernel_barrier_wait_seconds subsystem=Search barrier=round", 0.07),
        ("kernel_critical_path_seconds during=boot", 0.15),
        ("kernel_eager_saving_seconds during=boot", 0.07),
        ("kernel_failures_total subsystem=Db stage=task", 0.0),
        ("kernel_task_restarts_total subsystem=Db", 0.0),
    ] {
        assert_eq!(value(&exporter, series), Some(expected), "{series}");
    }

    app.shutdown().await.unwrap();
    assert_eq!(value(&exporter, "kernel_running"), Some(0.0));
    assert_eq!(value(&exporter, "kernel_elapsed_seconds during=shutdown"), Some(0.09));
    assert_eq!(value(&exporter, "kernel_hook_seconds subsystem=Db stage=stop"), Some(0.04));
    assert_described(&exporter);
}

pub fn assert_described(exporter: &PrometheusRecorder) {
    let page = exporter.handle().render();
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(page.contains(&format!("# HELP {name} ")), "{name} has no description");
        assert!(MANUAL.contains(name), "{name} is undocumented");
    }
}

#[test]
fn the_manual_names_the_version_of_metrics_that_is_built() {
    let manifest = include_str!("../../../../Cargo.toml");
    let version = manifest.split("\nmetrics = \"").nth(1).unwrap().split('"').next().unwrap();
    assert!(MANUAL.contains(&format!("`metrics` {version}")));
}

#[tokio::test(start_paused = true)]
async fn failures_and_removals_are_published_and_a_failed_boot_has_no_time_to_ready() {
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    finished(shop("Index").metrics()).await;
    assert_eq!(value(&exporter, "kernel_time_to_ready_seconds"), None);
    assert_eq!(value(&exporter, "kernel_elapsed_seconds during=boot"), Some(0.05));

    finished(shop("Index").policy(FailurePolicy::Degrade).metrics()).await;
    assert_eq!(value(&exporter, "kernel_failures_total subsystem=Index stage=start"), Some(2.0));
    assert_eq!(
        value(&exporter, "kernel_removed subsystem=Search reason=dependency_failed"),
        Some(1.0)
    );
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
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    let app = Kernel::builder().select::<Flaky>().metrics().boot().await.unwrap();
    app.wait().await.unwrap_err();
    assert_eq!(value(&exporter, "kernel_task_restarts_total subsystem=Flaky"), Some(3.0));
    assert_eq!(value(&exporter, "kernel_failures_total subsystem=Flaky stage=task"), Some(1.0));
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
    let exporter = exporter();
    let _installed = metrics::set_default_local_recorder(&exporter);
    Kernel::builder().select::<Cruncher>().metrics().run(async { Ok(()) }).await.unwrap();
    let seconds = value(&exporter, "kernel_task_blocked_seconds_sum subsystem=Cruncher").unwrap();
    assert!((0.06..60.0).contains(&seconds), "{seconds}");
}
