use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::Context;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::{Router, response::Response, routing::get};
use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use newsletter::{api, db, issues, mail, outbox, subscribers};
use sqlx::SqlitePool;
use tokio::{net::TcpListener, signal, task::JoinSet, time};
use tokio_util::sync::CancellationToken;
use tower_http::trace::TraceLayer;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

const REQUEST_DURATION: &str = "http_server_request_duration_seconds";
const BUCKETS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

#[derive(serde::Deserialize)]
struct Settings {
    application: Application,
    log: Log,
    api: api::ApiSettings,
    database: db::DatabaseSettings,
    mail: mail::MailSettings,
    purge: subscribers::PurgeSettings,
}

#[derive(serde::Deserialize)]
struct Application {
    host: String,
    port: u16,
}

#[derive(serde::Deserialize)]
struct Log {
    level: String,
}

fn load_settings() -> Result<Settings, config::ConfigError> {
    let profile = env::var("APP_ENVIRONMENT").unwrap_or_else(|_| "local".into());
    config::Config::builder()
        .add_source(config::File::with_name("config/base.yaml"))
        .add_source(config::File::with_name(&format!("config/{profile}.yaml")))
        .add_source(config::Environment::with_prefix("APP").prefix_separator("_").separator("__"))
        .set_override_option("database.url", env::var("DATABASE_URL").ok())?
        .build()?
        .try_deserialize()
}

fn init_logging(log: &Log) -> anyhow::Result<()> {
    let filter = env::var("RUST_LOG").unwrap_or_else(|_| log.level.clone());
    let filter: Targets = filter.parse().context("bad log filter")?;
    tracing_subscriber::registry().with(fmt::layer().with_writer(io::stderr)).with(filter).init();
    Ok(())
}

fn init_metrics() -> anyhow::Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Full(REQUEST_DURATION.into()), BUCKETS)?
        .install_recorder()?;
    // Without this, samples pile up for as long as nobody scrapes.
    let upkeep = handle.clone();
    tokio::spawn(async move {
        loop {
            time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(handle)
}

async fn record_request(path: Option<MatchedPath>, request: Request, next: Next) -> Response {
    // Clients choose methods and paths, so neither may become a label as it is.
    let method = match *request.method() {
        Method::GET | Method::HEAD | Method::POST | Method::OPTIONS => request.method().to_string(),
        _ => "_OTHER".into(),
    };
    let began = Instant::now();
    let response = next.run(request).await;
    let labels = [
        ("http_request_method", method),
        ("http_route", path.map(|path| path.as_str().to_owned()).unwrap_or_default()),
        ("http_response_status_code", response.status().as_str().to_owned()),
    ];
    metrics::histogram!(REQUEST_DURATION, &labels).record(began.elapsed());
    response
}

async fn readiness(State(db): State<SqlitePool>) -> StatusCode {
    match time::timeout(Duration::from_secs(2), db::ping(&db)).await {
        Ok(Ok(())) => StatusCode::OK,
        failure => {
            tracing::warn!(?failure, "the database does not answer");
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

fn app(settings: &Settings, db: &SqlitePool, metrics: PrometheusHandle) -> anyhow::Result<Router> {
    let operations = Router::new()
        .route("/livez", get(StatusCode::OK))
        .route("/readyz", get(readiness))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(db.clone());
    let api = subscribers::router(db.clone())
        .merge(issues::router(db.clone()))
        .layer(from_fn_with_state(settings.api.clone(), api::require_token))
        .layer(api::cors(&settings.api)?)
        .layer(TraceLayer::new_for_http())
        .layer(from_fn(record_request));
    Ok(operations.merge(api))
}

async fn deliver(
    db: SqlitePool,
    mailer: mail::Mailer,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    while !stop.is_cancelled() {
        if let Err(error) = outbox::deliver_next(&db, &mailer).await {
            tracing::error!(%error, "cannot work on the outbox");
            stop.run_until_cancelled(time::sleep(Duration::from_secs(1))).await;
        }
    }
    Ok(())
}

async fn purge(
    db: SqlitePool,
    settings: subscribers::PurgeSettings,
    schedule: Cron,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    loop {
        let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
        let wait = now.duration_until(&schedule.find_next_occurrence(&now, false)?);
        if stop.run_until_cancelled(time::sleep(wait.try_into()?)).await.is_none() {
            return Ok(());
        }
        if let Err(error) = subscribers::purge(&db, &settings).await {
            tracing::error!(%error, "the purge failed");
        }
    }
}

fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = signal::unix::signal(signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = signal::windows::ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => tracing::info!("SIGTERM: shutting down"),
            _ = signal::ctrl_c() => tracing::info!("Ctrl-C: shutting down"),
        }
    })
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let settings = load_settings().context("cannot load the settings")?;
    init_logging(&settings.log)?;
    let metrics = init_metrics()?;
    let shutdown = shutdown_signal()?;

    let schedule = settings.purge.schedule.parse().context("bad purge.schedule")?;
    let mailer = mail::Mailer::new(&settings.mail).context("cannot make the mail client")?;
    let db = db::connect(&settings.database).await.context("cannot open the database")?;
    sqlx::migrate!().run(&db).await.context("cannot migrate the database")?;
    let app = app(&settings, &db, metrics)?;
    let Application { host, port } = settings.application;
    let listener = TcpListener::bind((host, port)).await.context("cannot listen")?;
    tracing::info!("listening on http://{}", listener.local_addr()?);

    let stop = CancellationToken::new();
    let server = axum::serve(listener, app).with_graceful_shutdown(stop.clone().cancelled_owned());
    let mut tasks = JoinSet::new();
    tasks.spawn(async { Ok(server.await?) });
    tasks.spawn(deliver(db.clone(), mailer, stop.clone()));
    tasks.spawn(purge(db.clone(), settings.purge, schedule, stop.clone()));

    // No task ends by itself unless it has failed, and then the service must not limp on.
    let mut results = tokio::select! {
        () = shutdown => Vec::new(),
        Some(result) = tasks.join_next() => vec![result],
    };
    stop.cancel();
    let drain = async {
        while let Some(result) = tasks.join_next().await {
            results.push(result);
        }
        db.close().await;
    };
    time::timeout(DRAIN_TIMEOUT, drain).await.context("the drain timed out")?;
    results.into_iter().try_for_each(|result| result?)
}
