//! The one task that takes a kernel from its plan to its end.

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::Instrument;

use super::Builder;
use super::prepare::prepare;
use crate::boot::CANCEL_GRACE;
use crate::boot::engine::startup;
use crate::boot::engine::teardown;
use crate::boot::state::handle::Handle;
use crate::boot::state::settings::after;
use crate::context::{Bindings, Viewer};
use crate::error::{Cause, ErrorKind, KernelError};
use crate::event::{EventKind, ShutdownReason};
use crate::scope::Owner;
use crate::unwind::catch_panic;

/// What the caller gets once the kernel is ready.
pub(crate) struct Booted {
    /// Every context of the kernel.
    pub(crate) bindings: Bindings,
    /// Above the future given to `run`, which must be gone before any subsystem stops.
    pub(crate) job: Owner,
}

/// Starts the driver. It is detached, so a shutdown goes on when its caller is dropped.
pub(crate) fn launch(mut builder: Builder) -> oneshot::Receiver<Booted> {
    let (ready, booted) = oneshot::channel();
    let ending = Conclusion(builder.handle());
    ending.0.shared.journal.open(std::mem::take(&mut builder.listeners));
    tokio::spawn(drive(builder, ready, ending).in_current_span());
    booted
}

/// Tells the waiters if the driver is dropped, as it is when the runtime shuts down beneath it.
struct Conclusion(Handle);

impl Drop for Conclusion {
    fn drop(&mut self) {
        if !self.0.shared.outcome.initialized() {
            let cause = anyhow::anyhow!("the runtime shut down before the kernel did");
            self.0.shut_down(ShutdownReason::Failed);
            self.0.root().cancel();
            self.0.shared.journal.release_listeners();
            let _ = self.0.shared.outcome.set(Err(KernelError::new(ErrorKind::Platform, cause)));
        }
    }
}

async fn drive(builder: Builder, ready: oneshot::Sender<Booted>, conclusion: Conclusion) {
    let handle = &conclusion.0;
    let companions = handle.root().group();
    // Deserializers, validators and destructors are users' code too.
    let outcome = catch_panic(live(builder, ready, &companions)).await.unwrap_or_else(|payload| {
        let cause = anyhow::anyhow!("the kernel {}", Cause::panic(&*payload));
        let error = KernelError::new(ErrorKind::Platform, cause);
        Err(handle.failure().into_iter().fold(error, KernelError::followed_by))
    });
    handle.shut_down(ShutdownReason::Failed);

    let failed = outcome.as_ref().err().filter(|error| !error.is_interrupted());
    handle.emit(EventKind::Finished { error: failed.map(KernelError::to_string) });
    handle.shared.journal.delivered().await;
    handle.shared.journal.release_listeners();
    handle.root().cancel();
    let _ = timeout_at(Instant::now() + CANCEL_GRACE, companions.drained()).await;
    let _ = handle.shared.outcome.set(outcome);
}

async fn live(
    builder: Builder,
    ready: oneshot::Sender<Booted>,
    companions: &Owner,
) -> Result<(), KernelError> {
    let graph = prepare(builder, companions)?;
    let handle = &graph.handle;
    let job = handle.root().group();

    startup::boot(&graph).await;
    let booted = !handle.is_shutting_down();
    if booted {
        handle.emit(EventKind::Ready);
        handle.shared.journal.delivered().await;
        // A caller that has gone has also asked for the shutdown.
        let _ = ready.send(Booted { bindings: graph.slots.view(Viewer::All), job: job.clone() });
    }

    let reason = handle.shutdown_requested().await;
    let cutoff = handle.cutoff(&graph.settings);
    handle.emit(EventKind::ShutdownBegan { reason });
    if booted && !graph.settings.drain_delay.is_zero() {
        sleep_until(after(Instant::now(), graph.settings.drain_delay).min(cutoff)).await;
    }
    job.cancel();
    let patience = after(Instant::now(), graph.settings.stop_timeout).min(cutoff);
    let job_stuck = timeout_at(patience, job.drained()).await.is_err().then(|| job.tree());
    teardown::shut_down(&graph, cutoff).await;

    match (job_stuck, handle.failure()) {
        (Some(tree), failure) => {
            let cause = anyhow::anyhow!("the future given to `run` did not end:\n{tree}");
            let error = KernelError::new(ErrorKind::Run, cause);
            Err(failure.into_iter().fold(error, KernelError::followed_by))
        }
        (None, Some(failure)) => Err(failure),
        (None, None) if booted => Ok(()),
        (None, None) => Err(KernelError::interrupted()),
    }
}
