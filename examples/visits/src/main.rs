use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, path::PathBuf, sync::Arc};

use axum::{Router, extract::State, routing::post};
use kernel::{http::Web, prelude::*};
use tokio::fs;

#[config]
#[derive(serde::Deserialize)]
struct Config {
    file: PathBuf,
}

struct Store {
    file: PathBuf,
    visits: AtomicU64,
}

#[subsystem(stop = save)]
async fn store(config: &Config) -> kernel::Result<Store> {
    let visits = match fs::read_to_string(&config.file).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
        text => text?.trim().parse()?,
    };
    Ok(Store { file: config.file.clone(), visits: AtomicU64::new(visits) })
}

#[kernel::every("1s")]
async fn save(store: &Store) -> io::Result<()> {
    let draft = store.file.with_added_extension("new");
    fs::write(&draft, store.visits.load(Relaxed).to_string()).await?;
    fs::rename(draft, &store.file).await
}

#[kernel::contribute]
fn routes(store: Arc<Store>) -> Router {
    Router::new().route("/", post(visit)).with_state(store)
}

async fn visit(State(store): State<Arc<Store>>, name: String) -> String {
    tracing::debug!(name, "visit");
    format!("{name} is visitor {}\n", store.visits.fetch_add(1, Relaxed) + 1)
}

fn main() -> ExitCode {
    Kernel::service("visits").with::<Web>().main()
}
