//! The "bought together" index. Optional: the service takes orders without it.
//!
//! The store is the truth. The index is saved at shutdown only so that the next start need not
//! read every order again.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use kernel::prelude::*;
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tokio::sync::RwLock;

use crate::config::Config;
use crate::index::Index;
use crate::store::OrderStore;

pub struct Graph {
    pub index: RwLock<Index>,
    store: Arc<dyn OrderStore>,
    path: PathBuf,
    refresh_interval: Duration,
}

#[subsystem(optional, when = |config: &Config| config.graph.enabled)]
impl Graph {
    async fn new(config: &Config, store: Arc<dyn OrderStore>) -> kernel::Result<Self> {
        let Config { graph, db, .. } = config;
        let path = graph.index_path.clone().unwrap_or(db.path.with_added_extension("graph"));
        let mut index = load(&path).await.with_context(|| {
            format!("cannot load the index {}; delete it to rebuild it", path.display())
        })?;
        // An index can be ahead of a database that was restored from a backup.
        if store.order(index.last_order()).await?.is_none() {
            index = Index::default();
        }
        let refresh_interval = graph.refresh_interval;
        let graph = Self { index: RwLock::new(index), store, path, refresh_interval };
        graph.refresh().await?;
        Ok(graph)
    }

    #[every(self.refresh_interval)]
    async fn refresh(&self) -> kernel::Result<()> {
        loop {
            let last = self.index.read().await.last_order();
            let orders = self.store.orders_after(last).await?;
            if orders.is_empty() {
                return Ok(());
            }
            let mut index = self.index.write().await;
            orders.iter().for_each(|order| index.add(order));
        }
    }

    #[stop]
    async fn close(&self) -> kernel::Result<()> {
        let bytes = serde_json::to_vec(&*self.index.read().await)?;
        // Only the next start is the slower for it, which is no reason to fail this run.
        if let Err(error) = save(&self.path, &bytes).await {
            tracing::warn!(%error, path = %self.path.display(), "cannot save the index");
        }
        Ok(())
    }
}

async fn load(path: &Path) -> kernel::Result<Index> {
    match fs::read(path).await {
        Ok(bytes) => Ok(serde_json::from_slice(&bytes)?),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Index::default()),
        Err(error) => Err(error.into()),
    }
}

/// By renaming, so that neither a crash nor a second process leaves half a file.
async fn save(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // Not the process id, which is 1 in every container.
    let draft = path.with_added_extension(format!("{:x}", fastrand::u64(..)));
    let mut file = fs::File::create_new(&draft).await?;
    file.write_all(bytes).await?;
    file.flush().await?;
    file.sync_all().await?;
    fs::rename(draft, path).await
}
