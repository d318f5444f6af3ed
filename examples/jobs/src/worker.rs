//! The role `worker`: runs jobs, and takes back those of workers that have died.

use std::sync::Arc;
use std::time::Duration;

use kernel::prelude::*;
use kernel::{Restart, Spawner, Stopping};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::config::{Roles, WorkerConfig};
use crate::cpu::Cpu;
use crate::queue::{Claim, Lease, Queue};

pub struct Worker {
    config: Arc<WorkerConfig>,
    queue: Arc<Queue>,
    cpu: Arc<Cpu>,
    tasks: Spawner,
}

#[subsystem(restart, when = Roles::worker)]
impl Worker {
    fn new(config: Arc<WorkerConfig>, queue: Arc<Queue>, cpu: Arc<Cpu>, cx: &Start<Self>) -> Self {
        Self { config, queue, cpu, tasks: cx.spawner() }
    }

    /// Starts the slots. Each is a task of its own, so an error in one leaves the others at work.
    #[task]
    async fn open_slots(self: Arc<Self>) {
        for slot in 1..=self.config.slots.get() {
            let (this, task) = (self.clone(), self.tasks.task(format!("slot {slot}")));
            let again = Restart::forever().backoff(self.config.poll, self.config.poll);
            task.restart(again).spawn_graceful(move |stopping| this.clone().work(stopping));
        }
    }

    #[every(self.config.poll)]
    async fn take_back_expired(&self) -> sqlx::Result<()> {
        for lease in self.queue.expired_leases().await? {
            self.fail(&lease, "its lease ran out").await?;
        }
        Ok(())
    }

    async fn work(self: Arc<Self>, stopping: Stopping) -> kernel::Result<()> {
        while !stopping.is_requested() {
            let claimed = match self.queue.claim(self.config.lease).await {
                // A job that it may have claimed is taken back when the lease runs out.
                Err(_) if stopping.is_requested() => break,
                claimed => claimed?,
            };
            let Some(Claim { lease, data, rounds }) = claimed else {
                let _ = timeout(self.config.poll, stopping.requested()).await;
                continue;
            };
            tokio::select! {
                biased;
                Ok(digest) = self.on_cpu(hash(data, rounds)) => {
                    if !self.queue.complete(&lease, &digest).await? {
                        tracing::warn!(job = lease.id, "dropping a result whose lease was lost");
                    }
                }
                () = stopping.requested() => self.queue.hand_back(&lease).await?,
                () = sleep(self.config.lease) => self.fail(&lease, "its lease ran out").await?,
            }
        }
        Ok(())
    }

    /// Runs `work` on the second runtime, until its receiver is dropped.
    ///
    /// Queries stay off that runtime: a connection is driven by the runtime that opened it, and the
    /// pool would lend it to a request.
    fn on_cpu<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (mut sender, receiver) = oneshot::channel();
        self.tasks.task("job").on(self.cpu.runtime.handle().clone()).spawn(async move {
            tokio::select! {
                value = work => drop(sender.send(value)),
                () = sender.closed() => {}
            }
            Ok(())
        });
        receiver
    }

    async fn fail(&self, lease: &Lease, error: &str) -> sqlx::Result<()> {
        let doubled = 2u32.saturating_pow(lease.attempts.unsigned_abs() - 1);
        let wait = self.config.backoff.saturating_mul(doubled).min(Duration::from_hours(1));
        let may_retry = lease.attempts < self.config.attempts.get().into();
        if self.queue.fail(lease, error, may_retry.then_some(wait)).await? {
            tracing::warn!(job = lease.id, attempt = lease.attempts, "an attempt failed: {error}");
        }
        Ok(())
    }
}

/// The job itself. It yields now and then, because only there can it be cancelled.
async fn hash(data: Vec<u8>, rounds: i32) -> [u8; 32] {
    let mut digest = Sha256::digest(data);
    for round in 1..rounds {
        digest = Sha256::digest(digest);
        if round % 256 == 0 {
            tokio::task::yield_now().await;
        }
    }
    digest.into()
}
