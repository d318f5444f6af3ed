//! Opens the database and provides it as an [`OrderStore`].

use std::sync::Arc;
use std::time::Duration;

use kernel::prelude::*;

use crate::config::Config;
use crate::sqlite::SqliteStore;
use crate::store::OrderStore;

#[subsystem(phase = Services, depends_on = [Config])]
#[derive(Providers)]
pub struct Persistence {
    #[provide]
    store: Arc<dyn OrderStore>,
    database: Arc<SqliteStore>,
}

impl Lifecycle for Persistence {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let database = Arc::new(SqliteStore::new(&cx.of::<Config>().db.path));
        Ok(Self { store: database.clone(), database })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        self.database.migrate().await?;
        let database = self.database.clone();
        cx.health_check("database", Duration::from_secs(5), Duration::from_secs(3), move || {
            let database = database.clone();
            async move { database.check().await }
        });
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        self.database.close().await;
        Ok(())
    }

    /// A `start` that was cut short may have opened a connection.
    async fn discard(self, cx: &Stop<Self>) -> kernel::Result<()> {
        self.stop(cx).await
    }
}
