//! Exports spans over OTLP, and gives each request one that continues its caller's trace.

use axum::extract::{MatchedPath, Request};
use kernel::http::Layers;
use kernel::prelude::*;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::HeaderExtractor;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tower_http::trace::TraceLayer;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::{Layer, Registry};

const SERVICE: &str = env!("CARGO_PKG_NAME");

#[config(section = "telemetry")]
#[derive(serde::Deserialize)]
pub struct Telemetry {
    /// The URL to which spans are posted.
    endpoint: String,
}

pub fn layer(config: &Telemetry) -> kernel::Result<(impl Layer<Registry> + use<>, Flush)> {
    let exporter = SpanExporter::builder().with_http().with_endpoint(&config.endpoint).build()?;
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name(SERVICE).build())
        .with_batch_exporter(exporter)
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer(SERVICE));
    // Below this level are the spans of libraries, those of the exporter's own client among them.
    Ok((layer.with_filter(LevelFilter::INFO), Flush(provider)))
}

/// Exports what is still waiting. The kernel drops it after the last subsystem has stopped.
pub struct Flush(SdkTracerProvider);

impl Drop for Flush {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!(%error, "cannot export the last spans");
        }
    }
}

struct Middleware;

#[subsystem]
impl Middleware {
    fn new() -> Self {
        Self
    }

    #[contribute]
    fn layers(&self) -> Layers {
        Layers::new().layer(TraceLayer::new_for_http().make_span_with(request_span))
    }
}

fn request_span(request: &Request) -> Span {
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    let name = route.map(|route| format!("{} {route}", request.method()));
    let span = tracing::info_span!("request", otel.name = name, otel.kind = "server");
    let caller = TraceContextPropagator::new().extract(&HeaderExtractor(request.headers()));
    // It fails only where no layer exports the span, as in a test that calls `boot`.
    let _ = span.set_parent(caller);
    span
}
