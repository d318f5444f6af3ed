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

#[subsystem]
impl Store {
    async fn new(config: &Config) -> kernel::Result<Self> {
        let visits = match fs::read_to_string(&config.file).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            text => text?.trim().parse()?,
        };
        Ok(Self { file: config.file.clone(), visits: AtomicU64::new(visits) })
    }

    #[every("1s")]
    #[stop]
    async fn save(&self) -> io::Result<()> {
        let draft = self.file.with_added_extension("new");
        fs::write(&draft, self.visits.load(Relaxed).to_string()).await?;
        fs::rename(draft, &self.file).await
    }
}

#[subsystem]
struct Api(#[inject] Arc<Store>);

#[kernel::hooks]
impl Api {
    #[contribute]
    fn routes(&self) -> Router {
        Router::new().route("/", post(visit)).with_state(self.0.clone())
    }
}

async fn visit(State(store): State<Arc<Store>>, name: String) -> String {
    tracing::debug!(name, "visit");
    format!("{name} is visitor {}\n", store.visits.fetch_add(1, Relaxed) + 1)
}

fn main() -> ExitCode {
    Kernel::service("visits").with::<Web>().main()
}
