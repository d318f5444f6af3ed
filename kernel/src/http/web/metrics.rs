//! The metrics of requests, under OpenTelemetry's names as Prometheus spells them.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use http::StatusCode;
use metrics::{Gauge, Label, Unit, describe_gauge, describe_histogram, gauge, histogram};

use crate::metrics::prometheus::is_installed;

const DURATION: &str = "http_server_request_duration_seconds";
const ACTIVE: &str = "http_server_active_requests";
const METHOD: &str = "http_request_method";

/// Any other method is the client's own text, which must not become a label.
const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "CONNECT", "TRACE"];

pub(super) fn describe() {
    if is_installed() {
        describe_histogram!(DURATION, Unit::Seconds, "From a request's header to its response's");
        describe_gauge!(ACTIVE, "Requests that have no response yet");
    }
}

/// Records when it is dropped, so that a request with no answer counts too.
pub(super) struct Measurement {
    began: Instant,
    method: &'static str,
    active: Gauge,
    route: Option<MatchedPath>,
    status: Option<StatusCode>,
}

impl Measurement {
    pub(super) fn begin(request: &Request) -> Option<Self> {
        is_installed().then(|| {
            let method =
                METHODS.into_iter().find(|known| request.method() == known).unwrap_or("_OTHER");
            let active = gauge!(ACTIVE, METHOD => method);
            active.increment(1);
            let route = request.extensions().get().cloned();
            Self { began: Instant::now(), method, active, route, status: None }
        })
    }

    pub(super) fn end(mut self, status: StatusCode) {
        self.status = Some(status);
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        let outcome = match self.status {
            Some(status) => Label::new("http_response_status_code", status.as_str().to_owned()),
            None if std::thread::panicking() => Label::new("error_type", "panic"),
            None => Label::new("error_type", "cancelled"),
        };
        let route = self.route.iter().map(|it| Label::new("http_route", it.as_str().to_owned()));
        let labels = [Label::new(METHOD, self.method)].into_iter().chain(route).chain([outcome]);
        histogram!(DURATION, labels.collect::<Vec<_>>()).record(self.began.elapsed());
        self.active.decrement(1);
    }
}
