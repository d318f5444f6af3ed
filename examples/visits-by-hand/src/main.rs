use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context as _;
use axum::{Router, extract::State, routing::post};
use tokio::{fs, net::TcpListener, signal, time};
use tokio_util::sync::CancellationToken;

#[derive(serde::Deserialize)]
struct Config {
    file: PathBuf,
    http: Http,
    log: Log,
}

#[derive(serde::Deserialize)]
struct Http {
    addr: String,
}

#[derive(serde::Deserialize)]
struct Log {
    level: String,
}

fn load_config() -> Result<Config, config::ConfigError> {
    config::Config::builder()
        .set_default("http.addr", "127.0.0.1:8080")?
        .set_default("log.level", "info")?
        .add_source(config::File::with_name("visits.toml").required(false))
        .add_source(
            config::Environment::with_prefix("VISITS").prefix_separator("_").separator("__"),
        )
        .build()?
        .try_deserialize()
}

struct Store {
    file: PathBuf,
    visits: AtomicU64,
}

impl Store {
    async fn new(config: &Config) -> anyhow::Result<Self> {
        let visits = match fs::read_to_string(&config.file).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            text => text?.trim().parse()?,
        };
        Ok(Self { file: config.file.clone(), visits: AtomicU64::new(visits) })
    }

    async fn save(&self) -> io::Result<()> {
        let draft = self.file.with_added_extension("new");
        fs::write(&draft, self.visits.load(Relaxed).to_string()).await?;
        fs::rename(draft, &self.file).await
    }
}

async fn save_periodically(store: Arc<Store>, stop: CancellationToken) {
    let mut ticks = time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(time::MissedTickBehavior::Skip);
    while stop.run_until_cancelled(ticks.tick()).await.is_some() {
        if let Err(error) = store.save().await {
            tracing::warn!(%error, "cannot save");
        }
    }
}

async fn visit(State(store): State<Arc<Store>>, name: String) -> String {
    tracing::debug!(name, "visit");
    format!("{name} is visitor {}\n", store.visits.fetch_add(1, Relaxed) + 1)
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
    let config = load_config()?;
    let level: tracing::level_filters::LevelFilter = config.log.level.parse()?;
    tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr).init();
    let shutdown = shutdown_signal()?;

    let store = Arc::new(Store::new(&config).await.context("cannot open the store")?);
    let listener = TcpListener::bind(&config.http.addr).await.context("cannot listen")?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let stop = CancellationToken::new();
    let saver = tokio::spawn(save_periodically(store.clone(), stop.clone()));

    let routes = Router::new().route("/", post(visit)).with_state(store.clone());
    axum::serve(listener, routes).with_graceful_shutdown(shutdown).await?;

    stop.cancel();
    saver.await?;
    store.save().await.context("cannot close the store")
}
