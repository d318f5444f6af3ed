//! How a fault gets into a task.
//!
//! The task runs its own code until the kernel is up. Then it fails where it is waiting, as a `?` or
//! a panic there would make it. So no case depends on whether a failure beats the end of the boot.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::SetOnce;

use super::Fault;
use super::fault::trigger;
use super::observer::Tasks;
use crate::Handle;
use crate::boot::{Interceptor, Running};

pub(super) struct TaskFault {
    subsystem: &'static str,
    task: &'static str,
    fault: Fault,
    of_clean_case: Tasks,
    handle: Handle,
    due: SetOnce<()>,
    triggered: AtomicBool,
    ran_again: AtomicBool,
    run_forced: AtomicBool,
}

impl TaskFault {
    pub(super) fn new(
        subsystem: &'static str,
        task: &'static str,
        fault: Fault,
        of_clean_case: Tasks,
        handle: Handle,
    ) -> Arc<Self> {
        let (due, triggered, ran_again, run_forced) = Default::default();
        Arc::new(Self {
            subsystem,
            task,
            fault,
            of_clean_case,
            handle,
            due,
            triggered,
            ran_again,
            run_forced,
        })
    }

    pub(super) fn release(&self) {
        let _ = self.due.set(());
    }

    /// Whether a run of the task has begun since the fault.
    pub(super) fn ran_again(&self) -> bool {
        self.ran_again.load(Ordering::Relaxed)
    }

    async fn run(self: Arc<Self>, periodic: bool, mut run: Running) -> crate::Result<()> {
        if self.triggered.load(Ordering::Relaxed) {
            self.ran_again.store(true, Ordering::Relaxed);
            return run.await;
        }
        let finished = tokio::select! {
            biased;
            result = &mut run => result.map(|()| true)?,
            _ = self.due.wait() => false,
        };
        // The boot may need a periodic task's next run, and is not harmed by a failed one.
        if finished && !periodic {
            tokio::select! {
                _ = self.due.wait() => {}
                _ = self.handle.shutdown_requested() => return Ok(()),
            }
        }
        // Of several tasks with one name, only the first fails.
        if self.triggered.swap(true, Ordering::Relaxed) {
            return if finished { Ok(()) } else { run.await };
        }
        drop(run);
        trigger(self.fault, self.handle.clone()).await
    }
}

impl Interceptor for Arc<TaskFault> {
    fn watches_task(
        &self,
        subsystem: &'static str,
        task: &str,
        location: &'static Location<'static>,
    ) -> bool {
        let spawned_at = |name: &str| self.of_clean_case.get(&(subsystem, name.to_owned()));
        // A name may hold something that differs from boot to boot, such as a port.
        let renamed = || spawned_at(task).is_none() && spawned_at(self.task) == Some(&location);
        subsystem == self.subsystem && (task == self.task || renamed())
    }

    fn wants_run(&self) -> Running {
        let this = self.clone();
        Box::pin(async move {
            this.due.wait().await;
            if this.triggered.load(Ordering::Relaxed)
                || this.run_forced.swap(true, Ordering::Relaxed)
            {
                std::future::pending::<()>().await;
            }
            Ok(())
        })
    }

    fn around_run(&self, periodic: bool, run: Running) -> Running {
        Box::pin(self.clone().run(periodic, run))
    }
}
