//! The "bought together" index. Optional: the service takes orders without it.
//!
//! The store is the truth. The index is saved at shutdown only so that the next start need not
//! read every order again.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use kernel::Restart;
use kernel::prelude::*;
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tokio::sync::RwLock;

use crate::config::Config;
use crate::index::Index;
use crate::persistence::Persistence;
use crate::store::OrderStore;

#[subsystem(phase = Services, optional, depends_on = [Config, Persistence])]
#[derive(Providers)]
pub struct Graph {
    #[provide]
    index: Arc<RwLock<Index>>,
    path: PathBuf,
}

impl Lifecycle for Graph {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let Config { graph, db, .. } = cx.of::<Config>();
        if !graph.enabled {
            return cx.disable();
        }
        let path = graph.index_path.clone().unwrap_or(db.path.with_added_extension("graph"));
        Ok(Self { index: Arc::default(), path })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let store: Arc<dyn OrderStore> = cx.get();
        let saved = load(&self.path).await.with_context(|| {
            format!("cannot load the index {}; delete it to rebuild it", self.path.display())
        })?;
        // An index can be ahead of a database that was restored from a backup.
        if store.order(saved.last_order()).await?.is_some() {
            *self.index.write().await = saved;
        }
        catch_up(&*store, &self.index).await?;

        let index = self.index.clone();
        cx.spawn_supervised("refresh", Restart::new(), move || {
            refresh(store.clone(), index.clone())
        });
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        let bytes = serde_json::to_vec(&*self.index.read().await)?;
        // Only the next start is the slower for it, which is no reason to fail this run.
        if let Err(error) = save(&self.path, &bytes).await {
            tracing::warn!(%error, path = %self.path.display(), "cannot save the index");
        }
        Ok(())
    }
}

async fn refresh(store: Arc<dyn OrderStore>, index: Arc<RwLock<Index>>) -> kernel::Result<()> {
    loop {
        tokio::time::sleep(Config::with(|config| config.graph.refresh_interval)).await;
        catch_up(&*store, &index).await?;
    }
}

async fn catch_up(store: &dyn OrderStore, index: &RwLock<Index>) -> kernel::Result<()> {
    loop {
        let last = index.read().await.last_order();
        let orders = store.orders_after(last).await?;
        if orders.is_empty() {
            return Ok(());
        }
        let mut index = index.write().await;
        orders.iter().for_each(|order| index.add(order));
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
