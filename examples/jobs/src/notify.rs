//! Announces each finished job at least once, in the log or to a webhook.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use futures_util::future::BoxFuture;
use kernel::Stopping;
use kernel::prelude::*;

use crate::config::{NotifyConfig, Roles, WorkerConfig};
use crate::queue::{Job, Queue};

#[kernel::interface]
trait Notifier: Send + Sync {
    fn finished<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, kernel::Result<()>>;
}

#[subsystem(when = Roles::worker)]
struct Announcer {
    #[inject]
    config: Arc<WorkerConfig>,
    #[inject]
    queue: Arc<Queue>,
    #[inject]
    notifier: Arc<dyn Notifier>,
}

#[kernel::hooks]
impl Announcer {
    #[every(self.config.poll)]
    async fn announce(&self, stopping: Stopping) -> sqlx::Result<()> {
        while !stopping.is_requested()
            && let Some(job) = self.queue.claim_announcement(self.config.lease).await?
        {
            match self.notifier.finished(&job).await {
                Ok(()) => self.queue.mark_announced(job.id).await?,
                Err(error) => tracing::warn!(job = job.id, "cannot announce a job: {error:#}"),
            }
        }
        Ok(())
    }
}

struct Log;

#[subsystem(on_demand, implements = [dyn Notifier], when = NotifyConfig::logs)]
impl Log {
    fn new() -> Self {
        Self
    }
}

impl Notifier for Log {
    fn finished<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, kernel::Result<()>> {
        tracing::info!(job = job.id, digest = job.digest, error = job.error, "a job has finished");
        Box::pin(async { Ok(()) })
    }
}

struct Webhook {
    client: reqwest::Client,
    url: String,
}

#[subsystem(on_demand, implements = [dyn Notifier], when = NotifyConfig::posts)]
impl Webhook {
    fn new(config: &NotifyConfig) -> kernel::Result<Self> {
        let client = reqwest::Client::builder()
            .timeout(Duration::from_secs(5))
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(Self { client, url: config.webhook.clone().context("no webhook is set")? })
    }
}

impl Notifier for Webhook {
    fn finished<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, kernel::Result<()>> {
        Box::pin(async {
            let answer = self.client.post(&self.url).json(job).send().await;
            // The URL may hold a secret.
            let status = answer.map_err(reqwest::Error::without_url)?.status();
            ensure!(status.is_success(), "the webhook answered {status}");
            Ok(())
        })
    }
}
