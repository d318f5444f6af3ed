//! The one task that takes a kernel from its plan to its end.

use std::sync::Arc;

use anyhow::anyhow;
use kernel_core::machine::Reserve;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::Instrument;

use super::Builder;
use super::prepare::prepare;
use super::setup::Guards;
use crate::boot::CANCEL_GRACE;
use crate::boot::engine::{self, Driver};
use crate::boot::state::graph::Graph;
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::after;
use crate::context::Slots;
use crate::error::{Cause, ErrorKind, KernelError};
use crate::event::{EventKind, ShutdownReason};
use crate::scope::Owner;
use crate::unwind::catch_panic;

/// What the caller gets once the kernel is ready.
pub(crate) struct Booted {
    /// Every context of the kernel.
    pub(crate) slots: Arc<Slots>,
    /// Above the future given to `run`, which must be gone before any subsystem stops.
    pub(crate) job: Owner,
}

/// Starts the driver. It is detached, so a shutdown goes on when its caller is dropped.
pub(crate) fn launch(mut builder: Builder) -> oneshot::Receiver<Booted> {
    let (ready, booted) = oneshot::channel();
    let ending = Conclusion(builder.handle());
    ending.0.shared.journal.open(std::mem::take(&mut builder.listeners), builder.main.load_time);
    tokio::spawn(drive(builder, ready, ending).in_current_span());
    booted
}

/// Tells the waiters if the driver is dropped, as it is when the runtime shuts down beneath it.
struct Conclusion(Handle);

impl Drop for Conclusion {
    fn drop(&mut self) {
        if !self.0.shared.outcome.initialized() {
            let cause = anyhow!("the runtime shut down before the kernel did");
            self.0.shut_down(ShutdownReason::Failed);
            self.0.root().cancel();
            finish(&self.0, Some(cause.to_string()));
            let _ = self.0.shared.outcome.set(Err(KernelError::new(ErrorKind::Platform, cause)));
        }
    }
}

async fn drive(builder: Builder, ready: oneshot::Sender<Booted>, conclusion: Conclusion) {
    let handle = &conclusion.0;
    let companions = handle.root().group();
    let mut guards = Guards::default();
    // Deserializers, validators and destructors are users' code too.
    let outcome = catch_panic(live(builder, ready, &companions, &mut guards)).await.unwrap_or_else(
        |payload| {
            let cause = anyhow!("the kernel {}", Cause::caught(payload));
            let error = KernelError::new(ErrorKind::Platform, cause);
            Err(handle.failure().into_iter().fold(error, KernelError::followed_by))
        },
    );
    handle.shut_down(ShutdownReason::Failed);

    let failed = outcome.as_ref().err().filter(|error| !error.is_interrupted());
    finish(handle, failed.map(KernelError::to_string));
    // Half, so that a listener that is stuck does not make a clean shutdown late.
    let limit = handle.time_left().map_or(CANCEL_GRACE, |left| left / 2);
    handle.shared.journal.delivered(limit.clamp(CANCEL_GRACE / 10, CANCEL_GRACE)).await;
    handle.root().cancel();
    let _ = timeout_at(Instant::now() + CANCEL_GRACE, companions.drained()).await;
    guards.release(handle.time_left().unwrap_or_default().max(CANCEL_GRACE)).await;
    let _ = handle.shared.outcome.set(outcome);
}

fn finish(handle: &Handle, error: Option<String>) {
    handle.update_health(|health| health.finish(error.as_deref()));
    handle.emit(EventKind::Finished { error });
    handle.shared.journal.close();
}

async fn live(
    builder: Builder,
    ready: oneshot::Sender<Booted>,
    companions: &Owner,
    guards: &mut Guards,
) -> Result<(), KernelError> {
    let graph = prepare(builder, companions, guards)?;
    let handle = graph.handle.clone();
    let job = handle.root().group();

    let mut driver = Driver::new(graph.clone());
    let booted = driver.boot().await;
    if booted {
        driver.alongside(announce_ready(&graph, ready, &job)).await;
        driver.serve().await;
        let until =
            graph.fit(after(Instant::now(), graph.settings.drain_delay), Reserve::pause_end);
        if !graph.settings.drain_delay.is_zero() {
            driver.alongside(sleep_until(until)).await;
        }
    }

    job.cancel();
    let until = graph.fit(after(Instant::now(), graph.settings.stop_timeout), Reserve::step_end);
    let job_stuck = driver.alongside(timeout_at(until, job.drained())).await.is_err().then(|| {
        let cause = anyhow!("the future given to `run` did not end:\n{}", job.tree());
        KernelError::new(ErrorKind::Run, cause)
    });
    driver.stop_all().await;
    let released = engine::release_graph(graph).await;

    match (job_stuck.or(released.err()), handle.failure()) {
        (Some(error), failure) => Err(failure.into_iter().fold(error, KernelError::followed_by)),
        (None, Some(failure)) => Err(failure),
        (None, None) if booted => Ok(()),
        (None, None) => Err(KernelError::interrupted()),
    }
}

async fn announce_ready(graph: &Graph, ready: oneshot::Sender<Booted>, job: &Owner) {
    tokio::select! {
        biased;
        () = graph.handle.shared.journal.delivered(CANCEL_GRACE) => {}
        _ = graph.handle.shutdown_requested() => {}
    }
    // A caller that has gone has also asked for the shutdown.
    let _ = ready.send(Booted { slots: graph.slots.clone(), job: job.clone() });
}
