//! The process's Prometheus recorder, and the route that shows it.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::ensure;
use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use crate::{Builder, Result};

const COMPANION: &str = "prometheus";

/// The exporter keeps every sample of a histogram until it is scraped or tidied.
const UPKEEP_PERIOD: Duration = Duration::from_secs(5);

/// The bounds that OpenTelemetry advises for the duration of a request.
const BUCKETS: [f64; 14] =
    [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];

/// `metrics` allows a process one recorder. This holds `None` if another came first.
static RECORDER: OnceLock<Option<PrometheusHandle>> = OnceLock::new();

impl Builder {
    /// Serves `/metrics` beside the [probes](Self::probes), in Prometheus's text format. Needs the
    /// `prometheus` feature.
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// Kernel::builder().probes("0.0.0.0:9090").prometheus().main();
    /// ```
    ///
    /// The page has the [kernel's metrics](Self::metrics), all that the program records with
    /// `metrics` 0.25 from this call on, and the requests of [`Web`](crate::http::Web), under
    /// OpenTelemetry's names:
    ///
    /// | Name | Labels |
    /// |---|---|
    /// | `http_server_request_duration_seconds`, until the response's header | `http_request_method`, `http_route`, and `http_response_status_code` or else `error_type` (`cancelled`, `panic`) |
    /// | `http_server_active_requests` | `http_request_method` |
    ///
    /// No client can add a label value. `http_route` is the route's template, and is absent where
    /// axum has no `MatchedPath`: for a fallback, a 404 and below `nest_service`. A method that HTTP
    /// does not define is `_OTHER`.
    ///
    /// A histogram whose name ends in `_seconds` has buckets from 5 ms to 10 s, and any other is a
    /// summary. For other buckets, install an exporter yourself and call `metrics` instead. The
    /// recorder belongs to the process, so all its kernels share the series.
    ///
    /// The boot fails with [`ErrorKind::Platform`](crate::ErrorKind::Platform) if another recorder
    /// is installed, or if nothing answers the probes. A job needs none.
    pub fn prometheus(self) -> Self {
        RECORDER.get_or_init(install);
        self.metrics().companion(COMPANION, |_| {
            Ok(Box::pin(async {
                while let Some(recorder) = recorder() {
                    tokio::time::sleep(UPKEEP_PERIOD).await;
                    recorder.run_upkeep();
                }
            }))
        })
    }

    /// Call it once the config has had its say on the probes.
    pub(crate) fn check_prometheus(&self) -> Result<()> {
        if !self.has_companion(COMPANION) {
            return Ok(());
        }
        ensure!(
            recorder().is_some(),
            "`prometheus` cannot install its recorder, since the process has another\n\
             help: remove that one, or keep it and call `.metrics()` instead"
        );
        ensure!(
            self.has_probes() || self.settings.probes_on_web || self.settings.is_job,
            "`prometheus` serves `/metrics` beside the probes, which have no address\n\
             help: add `.probes(\"0.0.0.0:9090\")`, or `.probes_on_web()`, or under `Kernel::service` set `kernel.probes`"
        );
        Ok(())
    }
}

fn install() -> Option<PrometheusHandle> {
    let builder = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &BUCKETS)
        .expect("there are buckets");
    builder.install_recorder().ok()
}

fn recorder() -> Option<&'static PrometheusHandle> {
    RECORDER.get()?.as_ref()
}

pub(crate) fn is_installed() -> bool {
    recorder().is_some()
}

/// `GET /metrics`, or nothing if the program has not asked for it.
pub(crate) fn routes() -> Router {
    let Some(recorder) = recorder() else { return Router::new() };
    let headers = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    Router::new().route("/metrics", get(async move || (headers, recorder.render())))
}
