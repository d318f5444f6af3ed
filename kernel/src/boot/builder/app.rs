//! A booted kernel on the caller's runtime.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use super::Builder;
use super::launch::{Booted, launch};
use crate::boot::state::handle::Handle;
use crate::context::{Bound, Viewer};
use crate::error::{ErrorKind, KernelError};
use crate::event::ShutdownReason;
use crate::unwind::catch_panic;

impl Builder {
    /// Boots on the caller's runtime, for tests and embedding. Installs no signal handler.
    ///
    /// # Errors
    /// A bad plan or config, every failure of the boot and its rollback, or an interruption by a
    /// shutdown request. The rollback has ended by then.
    ///
    /// # Panics
    /// Outside a tokio runtime, or on one without timers.
    ///
    /// # Cancel safety
    /// Dropping this future rolls the boot back in the background.
    pub async fn boot(self) -> Result<App, KernelError> {
        let running = Running(self.handle());
        match launch(self).await {
            Ok(booted) => Ok(App { booted, running }),
            Err(_) => Err(running.0.wait().await.err().unwrap_or_else(KernelError::interrupted)),
        }
    }

    /// Boots on the caller's runtime, runs `job` with every context bound, and always shuts down.
    /// Installs no signal handler.
    ///
    /// # Errors
    /// Those of [`boot`](Self::boot), the job's, and every failure of a task or of the shutdown. A
    /// shutdown request drops an unfinished job, and the error then
    /// [says so](KernelError::is_interrupted).
    ///
    /// # Panics
    /// As `boot` does. A panic of the job is resumed after the shutdown.
    ///
    /// # Cancel safety
    /// Dropping this future shuts the kernel down in the background.
    #[track_caller]
    pub fn run<T>(
        self,
        job: impl Future<Output = crate::Result<T>>,
    ) -> impl Future<Output = Result<T, KernelError>> {
        let location = Location::caller();
        async move {
            let app = self.boot().await?;
            let handle = app.handle();
            // Checked with its place in the tree taken: from then on, the shutdown waits for it.
            let job = app.enter(async {
                if handle.is_shutting_down() { std::future::pending().await } else { job.await }
            });
            let mut job = Box::pin(catch_panic(app.booted.job.enter("run", location, job)));
            let ended = tokio::select! {
                biased;
                ended = &mut job => Some(ended),
                _ = handle.shutdown_requested() => None,
            };
            // An unfinished job runs its destructors here, and they may panic too.
            let ended = ended.or(catch_unwind(AssertUnwindSafe(|| drop(job))).err().map(Err));
            // So that the configs are dropped by the kernel, under its deadline.
            let App { booted, running: _until_the_end } = app;
            drop(booted);
            handle.shut_down(match ended {
                Some(Ok(Ok(_))) => ShutdownReason::Completed,
                _ => ShutdownReason::Failed,
            });
            let stopped = handle.wait().await;
            match ended {
                Some(Ok(Ok(value))) => stopped.map(|()| value),
                Some(Ok(Err(error))) => {
                    let error = KernelError::from_user(ErrorKind::Run, error);
                    Err(stopped.err().into_iter().fold(error, KernelError::followed_by))
                }
                Some(Err(payload)) => resume_unwind(payload),
                None => Err(stopped.err().unwrap_or_else(KernelError::interrupted)),
            }
        }
    }
}

/// A booted kernel. Dropping it shuts the kernel down in the background.
#[must_use = "dropping an `App` shuts its kernel down"]
pub struct App {
    booted: Booted,
    running: Running,
}

struct Running(Handle);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.request_shutdown();
    }
}

impl App {
    /// Binds every context of the kernel around `future`. A shutdown does not wait for it.
    pub fn enter<F: IntoFuture>(&self, future: F) -> Bound<F::IntoFuture> {
        self.booted.slots.view(Viewer::All).enter_over_bound(future.into_future())
    }

    /// The value of a subsystem that runs, or of a config or an input. Drop it before that
    /// subsystem stops: a stop that takes the value needs the last clone.
    ///
    /// # Panics
    /// If `S` is not in the plan, has failed or has stopped, with the reason.
    #[track_caller]
    pub fn get<S: kernel_core::Node>(&self) -> std::sync::Arc<S::Context> {
        let read = || kernel_scope::internal::current_under::<S, _>(S::key());
        match self.booted.slots.view(Viewer::All).enter_sync(read) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }

    /// A handle to this kernel.
    pub fn handle(&self) -> Handle {
        self.running.0.clone()
    }

    /// Waits until something else has shut the kernel down.
    ///
    /// # Errors
    /// Lists the failure that caused the shutdown, and each one during it.
    ///
    /// # Cancel safety
    /// Dropping this future changes nothing.
    pub async fn wait(&self) -> Result<(), KernelError> {
        self.running.0.wait().await
    }

    /// Stops every subsystem in reverse plan order. Any number of callers get the same answer.
    ///
    /// # Errors
    /// Lists each task and hook that failed, panicked or ran out of time. The others still ran.
    ///
    /// # Cancel safety
    /// Dropping this future does not interrupt the shutdown.
    pub async fn shutdown(&self) -> Result<(), KernelError> {
        self.running.0.request_shutdown();
        self.wait().await
    }
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("handle", &self.running.0).finish_non_exhaustive()
    }
}
